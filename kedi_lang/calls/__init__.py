"""The chain of handlers that takes a `Question` to its `Answer`."""
