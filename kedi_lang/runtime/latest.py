"""The latest results, kept within reach as `kedi.last_map` and `kedi.last_eval`."""

from typing import Any

last_map: Any = None
"""Also after a failure or an interrupt, when the assignment around the `.map` never happened."""
last_eval: Any = None
