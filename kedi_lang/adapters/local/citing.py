"""Citations from a small model, which answers worse when it has to quote first, and quotes loosely.

It is asked for plain values. Each then gets the passage that holds it; where several do or none does, the model chooses
among passages under a grammar. So a quote is always in the text.
"""

from __future__ import annotations

import copy
import json
import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from kedi_lang.adapters.local.figures import FIGURES, figures_in, spellings
from kedi_lang.adapters.local.grammar import Schema, keywords, resolve, whole_grammar
from kedi_lang.adapters.local.model import Model
from kedi_lang.adapters.local.prompting import EXAMPLES
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.model.cited import QUOTE
from kedi_lang.model.question import Answer, Hole, Question
from kedi_lang.model.quotes import Sources, folded

# A line or a sentence, in pieces if it is long.
_SENTENCE_END = r"(?<=\S\S\S[.!?])(?=\s+[^\sa-z0-9])|(?<=\u3002)|(?=[^\S\n]*$)"
_PASSAGE = re.compile(rf"\S(?:.{{0,200}}?(?:{_SENTENCE_END})|.{{0,200}}(?=\s)|.{{0,200}})", re.MULTILINE)
_ONLY_FIGURES = re.compile(r"(?:[\W\d]|[A-Z]{3}\b)*")
_LONGEST_VALUE_RETOLD = 80
_DECIMAL = TypeAdapter(Decimal).json_schema()
_JSON_TYPES = {"object": dict, "array": list, "string": str, "boolean": bool, "null": type(None)}

Change = Callable[[str, Any], Any]
"""Is given the name of a citation's field, and what a reply holds in its place."""


def uncited(question: Question) -> Question:
    """The same question, with `T` for each `Cited[T]`."""
    assert question.output
    schema, output = question.output.json_schema, copy.copy(question.output)
    output.json_schema, output.cites = _without_citations(schema, question.quotable), False

    def plain(reply: str) -> str:
        return json.dumps(
            _at_citations(json.loads(reply), schema, schema, "", lambda _, cited: cited["value"], is_plain=False)
        )

    examples = tuple(replace(example, reply=plain(example.reply)) for example in question.examples)
    return replace(question, output=output, examples=examples, lesson=None)


def with_quotes(plain: Answer, question: Question, model: Model, waiter: Waiter) -> Answer:
    """`plain` answers `uncited(question)`."""
    assert question.output
    schema, texts, usage = question.output.json_schema, [_Text(text) for text in question.quotable], plain.usage

    def cite(name: str, value: Any) -> dict[str, Any]:
        nonlocal usage
        passages = [passage for text in texts for passage in text.holding(value)]
        passages = list(dict.fromkeys(passages or (passage for text in texts for passage in text.passages())))
        if len(passages) > 1:
            writer = Writer(model, waiter, {"timeout": question.settings.get("timeout")})
            passages, usage = [_chosen(passages, _claim(question, name, value), writer)], usage + writer.usage
        return {"quote": "".join(passages), "value": value}

    # A float would lose the digits of a Decimal.
    reply = _at_citations(json.loads(plain.text, parse_float=Decimal), schema, schema, "", cite, is_plain=True)
    return replace(plain, text=_as_json(reply), usage=usage)


def _as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(name)}: {_as_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_json, value))}]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


class _Text:
    def __init__(self, text: str) -> None:
        self._text, self._sources, self._figures = text, Sources([text]), list(figures_in(text))
        self._spans = [found.span() for found in _PASSAGE.finditer(text) if folded(found[0])]

    def passages(self) -> list[str]:
        return [self._text[start:end] for start, end in self._spans]

    def holding(self, value: Any) -> list[str]:
        if isinstance(value, str):
            place = self._sources.find(value)
            return [self._around(place.start, place.end)] if place else []
        if isinstance(value, int | Decimal) and not isinstance(value, bool):
            return [self._around(one.start, one.end) for one in self._figures if one.value == abs(value)]
        return []

    def _around(self, start: int, end: int) -> str:
        """Whole passages. Figures that stand alone on their line have their label in the one above."""
        first, last = (max(bisect_right(self._spans, at, key=lambda span: span[0]) - 1, 0) for at in (start, end - 1))
        if first and _ONLY_FIGURES.fullmatch(self._text, *self._spans[first]):
            first -= 1
        return self._text[self._spans[first][0] : self._spans[last][1]]


def _chosen(passages: list[str], claim: str, writer: Writer) -> str:
    lines = {" ".join(passage.split()): passage for passage in passages}
    asked = "\n".join([*lines, "", claim, "Which line above shows that? Copy it."])
    prompt = writer.model.encode([*EXAMPLES, ("user", asked)]) + writer.model.tokenize("Line:")
    grammar = whole_grammar(
        f'" " LINE "\\n"\nLINE: {" | ".join(json.dumps(line, ensure_ascii=False) for line in lines)}'
    )
    written = writer.constrained(prompt, grammar, None)
    return lines.get(written, written)


def _claim(question: Question, name: str, value: Any) -> str:
    """The author's words with the value in its hole, and without the long texts."""
    shown = _as_json(value)
    words = [
        (shown if part.name == name else "...")
        if isinstance(part, Hole)
        else "the text"
        if at in question.substituted and len(part) > _LONGEST_VALUE_RETOLD
        else part
        for at, part in enumerate(question.parts)
    ]
    told = "".join(words).strip().rpartition("\n")[2]
    return told if Hole(name) in question.parts and shown in told else f"{told}\n{name.replace('_', ' ')}: {shown}"


def _is_citation(schema: Schema) -> bool:
    quote = schema.get("properties", {}).get("quote")
    return isinstance(quote, dict) and quote.get("description") == QUOTE


def _without_citations(schema: Any, texts: list[str]) -> Any:
    if isinstance(schema, list):
        return [_without_citations(part, texts) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if not (isinstance(schema.get("properties"), dict) and _is_citation(schema)):
        return {key: _without_citations(part, texts) for key, part in schema.items()}
    value = _without_citations(dict(keywords(schema["properties"]["value"])), texts)
    value = {"type": "number"} if value == _DECIMAL else value
    if value.keys() == {"type"} and value["type"] in ("integer", "number"):
        value[FIGURES] = spellings(texts, is_whole=value["type"] == "integer")
    return value | {key: schema[key] for key in schema.keys() & {"description"}}


def _at_citations(value: Any, given: Schema | bool, root: Schema, name: str, change: Change, *, is_plain: bool) -> Any:
    """`value` with `change` applied wherever its schema has a citation."""
    schema = resolve(given, root)

    def within(part: Any, part_schema: Schema | bool, part_name: str = name) -> Any:
        return _at_citations(part, part_schema, root, part_name, change, is_plain=is_plain)

    if _is_citation(schema):
        inner = schema["properties"]["value"]
        return change(name, within(value, inner)) if is_plain else within(change(name, value), inner)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return next((within(value, one) for one in members if _may_be(value, one, root, is_plain=is_plain)), value)
    if isinstance(value, dict):
        fields, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        return {key: within(item, fields.get(key, others), key) for key, item in value.items()}
    if isinstance(value, list):
        leading = schema.get("prefixItems", [])
        return [
            within(item, leading[at] if at < len(leading) else schema.get("items", True))
            for at, item in enumerate(value)
        ]
    return value


def _may_be(value: Any, given: Schema | bool, root: Schema, *, is_plain: bool) -> bool:
    """Tells the members of a union apart by their JSON type and their fields."""
    schema = resolve(given, root)
    if is_plain and _is_citation(schema):
        return _may_be(value, schema["properties"]["value"], root, is_plain=True)
    if members := schema.get("anyOf"):
        return any(_may_be(value, one, root, is_plain=is_plain) for one in members)
    if schema.get("type") in ("integer", "number"):
        return isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    fits = isinstance(value, _JSON_TYPES.get(schema.get("type", ""), object))
    return fits and (not isinstance(value, dict) or value.keys() >= set(schema.get("required", ())))
