"""Has the model write a reply: free text, or an object built value by value."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from kedi_lang.adapters.local.choosing import Chooser, affirmative, emptied
from kedi_lang.adapters.local.classifier.findings import Findings
from kedi_lang.adapters.local.grammar import Schema, json_rule, whole_grammar
from kedi_lang.adapters.local.model import Turn
from kedi_lang.adapters.local.prompting import EXAMPLES, Blank, blanks_of, claim_question, filling_prompt
from kedi_lang.adapters.local.writer import Listener, Writer
from kedi_lang.model.question import CallKind, Message, Question


def answer(question: Question, writer: Writer, findings: Findings) -> tuple[str, float]:
    """The reply, and the probability of its values."""
    if question.output is None or not question.output.json_schema.get("properties"):
        system = [("system", question.instructions)] if question.instructions else []
        whole = [*system, *_turns(question.messages)]
        text = write_json(whole, question.output.json_schema, writer) if question.output else write_text(whole, writer)
        return text, writer.chance
    question, is_negated = affirmative(question)
    assert question.output
    blanks = blanks_of(question.parts, question.output.json_schema)
    chooser = Chooser(writer, findings, is_negated=is_negated)
    if (empty := emptied(question)) is not None:
        chooser.learn_leanings([*EXAMPLES, *_conversation(empty, blanks)], blanks)
    return _write_object(_conversation(question, blanks), blanks, chooser, writer.listen)


def write_text(turns: Sequence[Turn], writer: Writer) -> str:
    return writer.text(writer.model.encode(turns), _source(turns))


def write_json(turns: Sequence[Turn], schema: Schema, writer: Writer) -> str:
    """A value under `schema`, for a conversation that comes with no template. It is not streamed."""
    if not schema.get("properties"):
        return writer.constrained(writer.model.encode(turns), whole_grammar(json_rule(schema, schema)), _source(turns))
    blanks = blanks_of((), schema)
    instructions = "\n".join(text for role, text in turns if role == "system")
    *earlier, (role, last) = (turn for turn in turns if turn[0] != "system")
    asked = [*earlier, (role, filling_prompt(last, blanks, instructions))]
    return _write_object(asked, blanks, Chooser(writer, Findings()), lambda _: None)[0]


def _conversation(question: Question, blanks: Sequence[Blank]) -> list[Turn]:
    """What is said about the values comes once and first, where all the rows of a table share it."""
    turns: list[Turn] = []
    for example in question.examples:
        values = json.loads(example.reply)
        lines = [f"{blank.lead} {blank.written(values[blank.name])}" for blank in blanks if blank.name in values]
        asked = _text(replace(question, parts=example.parts))
        turns += [("user", asked if turns else filling_prompt(asked, blanks, None)), ("assistant", "\n".join(lines))]
    asked = filling_prompt(_text(question), () if turns else blanks, question.instructions)
    return [*turns, *_turns(question.history or ()), ("user", asked), *_turns(question.follow_up)]


def _text(question: Question) -> str:
    return claim_question(question.text) if question.kind is CallKind.CLAIM else question.text


def _write_object(
    turns: Sequence[Turn], blanks: Sequence[Blank], chooser: Chooser, listen: Listener
) -> tuple[str, float]:
    writer, findings = chooser.writer, chooser.findings
    prompt, source = writer.model.encode([*EXAMPLES, *turns]), _source(turns)
    # Beside a choice, free text does not count: an explanation has many equally good wordings.
    has_choice = findings.has_choice or any(blank.words for blank in blanks)
    lines, members, confidence = "", list[str](), findings.confidence
    listen("{")
    for blank in blanks:
        if findings.settles(blank.name):
            value = findings.json_of(blank.name)
            written = blank.written(json.loads(value))
        elif blank.words:
            written, chance = chooser.choose(prompt + writer.model.tokenize(lines), blank)
            value, confidence = blank.words[written], confidence * chance
            findings.rate(blank.name, chance)
        else:
            begun = prompt + writer.model.tokenize(lines + blank.lead)
            writer.replaced = {path[-1] for path in findings.values if path[0] == blank.name}
            written = writer.constrained(begun, blank.grammar, None if blank.is_bounded else source)
            value = findings.json_of(blank.name, blank.to_json(written))
            confidence *= 1 if has_choice and blank.is_text else writer.chance
            findings.rate(blank.name, writer.chance)
        lines += f"{blank.lead} {written}\n"
        member = f"{json.dumps(blank.name, ensure_ascii=False)}: {value}"
        listen(f", {member}" if members else member)
        members.append(member)
    listen("}")
    return f"{{{', '.join(members)}}}", confidence


def _turns(messages: Sequence[Message]) -> list[Turn]:
    # History may come from a call with tools, and most templates know no such role.
    return [("user" if message.role == "tool" else message.role, message.text) for message in messages if message.text]


def _source(turns: Sequence[Turn]) -> str:
    return "\n".join(text for role, text in turns if role != "assistant")
