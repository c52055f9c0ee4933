"""How a small vision model is asked for a value.

It was trained on one short question at a time, and copies any brackets that it is shown. So each hole becomes a
question of its own, in which the earlier holes are filled in.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from kedi_lang.adapters.local.prompting import claim_question
from kedi_lang.model.question import CallKind, Hole, Question

_SENTENCE_END = re.compile(r"[.!?](?:\s+|$)|\n")
_ENDS_A_SENTENCE = re.compile(r"(?:^|[.!?\n])[ \t]*$")


def wording(question: Question, name: str | None, known: Mapping[str, str]) -> str:
    """The question whose answer is the value `name`."""
    # A lone picture needs no ID.
    places = question.attachments[0].mentions if len(question.attachments) == 1 else ()
    parts = ["the image" if at in places else part for at, part in enumerate(question.parts)]
    if name is None or Hole(name) not in parts:
        text = "".join(map(str, parts))
        return claim_question(text) if question.kind is CallKind.CLAIM else text
    at = parts.index(Hole(name))
    before = "".join(part if isinstance(part, str) else known.get(part.name, "...") for part in parts[:at])
    holes = [position for position, part in enumerate(parts) if isinstance(part, Hole)]
    following = next((position for position in holes if position > at), len(parts))
    rest, *later = _SENTENCE_END.split("".join(map(str, parts[at + 1 : following])), maxsplit=1)
    rest = rest if later or following == len(parts) else ""
    closing = _SENTENCE_END.split("".join(map(str, parts[holes[-1] + 1 :])), maxsplit=1)[1:]
    if rest.strip() or not _ENDS_A_SENTENCE.search(before):
        asked = f"{before}what{rest}?"
    else:
        asked = before if before.rstrip().endswith("?") else f"{before}What is the {name.replace('_', ' ')}?"
    return "\n".join(filter(None, (text.strip() for text in (*closing, asked))))
