"""What the harnesses that run as child processes have in common."""
