"""Kedi in Jupyter: the kernel, the magics and what a cell shows."""
