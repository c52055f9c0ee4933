"""What Kedi takes from the machine: its home folder, whole-file writes, an event loop, fibers, forks, the collector."""
