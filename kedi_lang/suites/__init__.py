"""Tests, evals, prompt optimization and generated procedures."""
