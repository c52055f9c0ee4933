"""The handler that shows a prompt to its hooks, before anything records it or looks it up."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.backends import PROMPT_EVENT
from kedi_lang.model.call_errors import PromptDenied
from kedi_lang.model.identity import question_id
from kedi_lang.model.question import Answer, CallKind, Hole, Question
from kedi_lang.system.loop import in_thread


def submit(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return ask(question, context) if question.hooks is None else _submit(question, context, ask)


async def _submit(question: Question, context: CallContext, ask: Ask) -> Answer:
    hooks = question.hooks
    assert hooks is not None
    # A row of a batch runs again in each round, and its hooks must hear of each call once.
    notes = {} if context.batch is None else context.batch.notes_on(question_id(question))
    hooks.rulings = notes.setdefault("rulings", hooks.rulings)
    if hooks.sees_prompts and "verdict" not in notes:
        media = tuple(one.content for one in question.attachments if not isinstance(one.content, str))
        texts = {one.id: text for one in question.attachments if (text := one.text) is not None}
        decide = partial(hooks.decide, PROMPT_EVENT, {"content": question.text}, media=media, attachments=texts)
        notes["verdict"] = await in_thread(decide)
    match notes.get("verdict"):
        case {"deny": reason}:
            raise PromptDenied(f"a hook denied the prompt: {reason}", hint="Nothing was sent.")
        case {"edit": text}:
            question = reworded(question, text)
    return await ask(question, context)


def reworded(question: Question, text: str) -> Question:
    """With `text` as its prompt. Its captures, values and references keep their roles where they are still there."""
    mentions = {at for one in question.attachments for at in one.mentions}
    marks = {at for at, part in enumerate(question.parts) if isinstance(part, Hole)} | mentions
    pieces = _aligned(list(map(_written, question.parts)), marks, text)
    moved = {old: new for new, (_, old) in enumerate(pieces) if old is not None}
    if question.kind is CallKind.TEMPLATE and not (marks - mentions) <= moved.keys():
        # The schema alone says what is wanted.
        question = replace(question, kind=CallKind.QUESTION, parts=tuple(map(_written, question.parts)))
    has_changed_values = not moved.keys() >= set(question.substituted)
    return replace(
        question,
        parts=tuple(piece if old is None else question.parts[old] for piece, old in pieces),
        substituted=tuple(
            new
            for new, (_, old) in enumerate(pieces)
            if (has_changed_values if old is None else old in question.substituted)
        ),
        attachments=tuple(
            replace(one, mentions=tuple(moved[at] for at in one.mentions if at in moved))
            for one in question.attachments
        ),
    )


def _written(part: str | Hole) -> str:
    return part if isinstance(part, str) else f"[{part.name}]"


def _aligned(old: Sequence[str], marks: set[int], text: str) -> list[tuple[str, int | None]]:
    """`text` in pieces, each with its position in `old` if it has one: the same start and end, and the `marks`."""
    first, last, start, end = 0, len(old), 0, len(text)
    while first < last and text.startswith(old[first], start):
        first, start = first + 1, start + len(old[first])
    while first < last and text.endswith(old[last - 1], start, end):
        last, end = last - 1, end - len(old[last - 1])
    pieces: list[tuple[str, int | None]] = [(old[at], at) for at in range(first)]
    for at in range(first, last):
        if at in marks and (found := text.find(old[at], start, end)) >= 0:
            pieces += [(text[start:found], None), (old[at], at)]
            start = found + len(old[at])
    pieces += [(text[start:end], None), *((old[at], at) for at in range(last, len(old)))]
    return [piece for piece in pieces if piece != ("", None)]
