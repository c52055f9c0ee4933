"""Keeps the latest result within reach, in case the assignment around a `.map` failed."""

from typing import Any

last_map: Any = None
