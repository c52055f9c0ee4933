"""Plain values that every other package shares: questions, answers, usage, events, errors and places in source."""
