"""Turns each kind of statement into a closure."""
