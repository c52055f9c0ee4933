"""Has the model write a reply: free text, or an object built value by value."""

from __future__ import annotations

import json
from collections.abc import Sequence

from kedi_lang.adapters.local.model import Turn
from kedi_lang.adapters.local.prompting import EXAMPLES, Blank, blanks_of, claim_question, question
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.calls.request import CallKind, Message, Request


def answer(request: Request, writer: Writer) -> str:
    if request.output is None:
        system = [("system", request.instructions)] if request.instructions else []
        return write_text([*system, *_turns(request.messages)], writer)
    blanks = blanks_of(request.parts, request.output.json_schema)
    text = claim_question(request.text) if request.kind is CallKind.CLAIM else request.text
    asked = ("user", question(text, blanks, request.instructions))
    return write_object([*_turns(request.history or ()), asked, *_turns(request.follow_up)], blanks, writer)


def write_text(turns: Sequence[Turn], writer: Writer) -> str:
    return writer.text(writer.model.encode(turns), _source(turns))


def write_object(turns: Sequence[Turn], blanks: Sequence[Blank], writer: Writer) -> str:
    prompt, source = writer.model.encode([*EXAMPLES, *turns]), _source(turns)
    lines, members = "", list[str]()
    writer.listen("{")
    for blank in blanks:
        lines += blank.lead
        begun = prompt + writer.model.tokenize(lines)
        written = writer.constrained(begun, blank.grammar, None if blank.is_bounded else source)
        lines += f" {written}\n"
        member = f"{json.dumps(blank.name, ensure_ascii=False)}: {blank.to_json(written)}"
        writer.listen(f", {member}" if members else member)
        members.append(member)
    writer.listen("}")
    return f"{{{', '.join(members)}}}"


def _turns(messages: Sequence[Message]) -> list[Turn]:
    # History may come from a call with tools, and most templates know no such role.
    return [("user" if message.role == "tool" else message.role, message.text) for message in messages if message.text]


def _source(turns: Sequence[Turn]) -> str:
    return "\n".join(text for role, text in turns if role != "assistant")
