from __future__ import annotations


class Parked(BaseException):
    """Sets a row aside until a batch has its answer. Not an `Exception`, so that no handler of the user's takes it."""
