"""Knowing whether answers are right, and making them so: comparisons, votes, examples, review and the student."""
