"""Pictures on the embedded route."""
