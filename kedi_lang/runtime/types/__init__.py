"""Kedi's types: the names that need no import, annotations, strict checks and `~Type` classes."""
