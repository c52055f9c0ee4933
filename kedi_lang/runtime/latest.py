"""The latest results, kept within reach as `kedi.last_map` and `kedi.last_eval`."""

import re
from typing import Any

_POINTER = re.compile(r"[A-Z][\w ]* in kedi\.last_(?:map|eval)(?:, and (\w)|\. ?)")
_OTHER_ROWS = ("only for the others", "only for the rows that are not done")

last_map: Any = None
"""Also after a failure or an interrupt, when the assignment around the `.map` never happened."""
last_eval: Any = None


def hint_at_exit(hint: str) -> str:
    """Without what it says of these results, which end with the process."""
    return _POINTER.sub(lambda found: (found[1] or "").upper(), hint).replace(*_OTHER_ROWS).strip()
