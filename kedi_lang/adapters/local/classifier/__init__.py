"""Answers choices, and learns from labelled rows, with two small networks that read a text and write nothing."""
