"""A package, so that its modules share one server and one browser, which end with it."""
