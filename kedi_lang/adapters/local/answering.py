"""Has the model write a reply: free text, or an object built value by value."""

from __future__ import annotations

import json
from collections.abc import Sequence

from kedi_lang.adapters.local.grammar import Schema, json_rule, whole_grammar
from kedi_lang.adapters.local.model import Turn
from kedi_lang.adapters.local.prompting import EXAMPLES, Blank, blanks_of, claim_question, filling_prompt
from kedi_lang.adapters.local.writer import Listener, Writer
from kedi_lang.model.question import CallKind, Message, Question


def answer(question: Question, writer: Writer) -> str:
    if question.output is None or not question.output.json_schema.get("properties"):
        system = [("system", question.instructions)] if question.instructions else []
        whole = [*system, *_turns(question.messages)]
        return write_json(whole, question.output.json_schema, writer) if question.output else write_text(whole, writer)
    blanks = blanks_of(question.parts, question.output.json_schema)
    text = claim_question(question.text) if question.kind is CallKind.CLAIM else question.text
    asked = ("user", filling_prompt(text, blanks, question.instructions))
    turns = [*_turns(question.history or ()), asked, *_turns(question.follow_up)]
    return _write_object(turns, blanks, writer, writer.listen)


def write_text(turns: Sequence[Turn], writer: Writer) -> str:
    return writer.text(writer.model.encode(turns), _source(turns))


def write_json(turns: Sequence[Turn], schema: Schema, writer: Writer) -> str:
    """A value under `schema`, for a conversation that comes with no template. It is not streamed."""
    if not schema.get("properties"):
        return writer.constrained(writer.model.encode(turns), whole_grammar(json_rule(schema, schema)), _source(turns))
    blanks = blanks_of((), schema)
    instructions = "\n".join(text for role, text in turns if role == "system")
    *earlier, (role, last) = (turn for turn in turns if turn[0] != "system")
    return _write_object([*earlier, (role, filling_prompt(last, blanks, instructions))], blanks, writer, lambda _: None)


def _write_object(turns: Sequence[Turn], blanks: Sequence[Blank], writer: Writer, listen: Listener) -> str:
    prompt, source = writer.model.encode([*EXAMPLES, *turns]), _source(turns)
    lines, members = "", list[str]()
    listen("{")
    for blank in blanks:
        lines += blank.lead
        begun = prompt + writer.model.tokenize(lines)
        written = writer.constrained(begun, blank.grammar, None if blank.is_bounded else source)
        lines += f" {written}\n"
        member = f"{json.dumps(blank.name, ensure_ascii=False)}: {blank.to_json(written)}"
        listen(f", {member}" if members else member)
        members.append(member)
    listen("}")
    return f"{{{', '.join(members)}}}"


def _turns(messages: Sequence[Message]) -> list[Turn]:
    # History may come from a call with tools, and most templates know no such role.
    return [("user" if message.role == "tool" else message.role, message.text) for message in messages if message.text]


def _source(turns: Sequence[Turn]) -> str:
    return "\n".join(text for role, text in turns if role != "assistant")
