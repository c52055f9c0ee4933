"""The Python API: configuration, sessions and Kedi programs as functions."""
