"""`.map` and `.estimate`: one procedure over the rows of an iterable or a table."""
