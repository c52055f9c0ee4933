"""Where answers are kept: the answer store and cassettes. Each is a `Shelf`."""
