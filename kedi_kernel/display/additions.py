"""Shows more than the first release did, while notebooks that either version saved pass nbval.

nbval compares a saved output with the first form of the new one, and ignores updates. So a headless run gets the
release's form first and the fuller one as an update, and the saved output names the release's form in its metadata,
which `kedi_lang.pytest_plugin` hands to nbval.
"""

from __future__ import annotations

import uuid
from typing import Any

from kedi_kernel.display.text import Bundle


def compared_as(bundle: Bundle) -> dict[str, Any]:
    """The metadata of an output that nbval is to take for `bundle`, or with an empty one for nothing."""
    return {"kedi_compared": bundle}


def publish(publisher: Any, bundle: Bundle, compared: Bundle, *, is_headless: bool) -> None:
    if bundle == compared:
        publisher.publish(bundle)
    elif is_headless:
        place = {"display_id": uuid.uuid4().hex}
        publisher.publish(compared, transient=place)
        publisher.publish(bundle, compared_as(compared), transient=place, update=True)
    else:
        publisher.publish(bundle, compared_as(compared))
