"""Tells an answer from the reasoning that open models write before it."""

from __future__ import annotations

import json
import re

from kedi_lang.model.question import Question

OPENING, CLOSING = "<think>", "</think>"
# A tag between spaces, quotes or brackets is one that the answer speaks of.
_QUOTED = re.compile(rf"[ `'\"(\[]{CLOSING}(?!\n)")


def without_reasoning(text: str, question: Question) -> str:
    """Empty if the reasoning never ended. Where a chat template wrote the opening tag, the reply has only the other."""
    if "think>" not in text:
        return text
    before, closing, after = text.partition(CLOSING)
    if before.lstrip().startswith(OPENING):
        return after.lstrip()
    if not closing or OPENING in before or _QUOTED.match(text, max(len(before) - 1, 0)) or _is_json(text):
        return text
    # The tag may then be the user's own text, copied.
    was_given = any(CLOSING in turn.text for turn in question.messages if turn.role != "assistant")
    return text if was_given else after.lstrip()


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except ValueError:
        return False
    return True
