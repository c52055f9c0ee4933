"""Saves a session in a file, and restores it without running it again."""
