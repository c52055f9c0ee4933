"""Serves one profile to other programs over A2A."""
