"""Jobs: one procedure over the rows of an iterable or a table, as in `.map` and `.estimate`."""
