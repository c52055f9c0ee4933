"""Embedded Python: compiling it once, and giving it the visible Kedi names as globals."""
