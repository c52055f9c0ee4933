"""Artifacts: a large tool result is stored, and the model gets a short reference and tools to look inside."""
