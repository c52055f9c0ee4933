"""Requests, replies and the one path that every model call takes between them."""
