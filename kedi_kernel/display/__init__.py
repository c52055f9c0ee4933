"""What a cell shows. Every display has plain text, and its HTML takes its colours from the page."""
