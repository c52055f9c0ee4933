"""How a small model is asked for typed values.

It is shown a fixed set of examples, which stay in llama.cpp's cache. Its reply is then begun for it, one line for each
value, with the words that lead up to the hole, so that it only has to finish a sentence.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kedi_lang.adapters.local.figures import FIGURES, copied_figure, figure_grammar
from kedi_lang.adapters.local.grammar import (
    Schema,
    json_rule,
    keywords,
    line_grammar,
    number_rule,
    resolve,
    string_rule,
)
from kedi_lang.adapters.local.model import Turn
from kedi_lang.model.question import Hole

PROMPTING_VERSION = 3
"""Raise it with any change to how the model is asked or decoded, so that stored answers are not reused."""

EXAMPLES: tuple[Turn, ...] = (
    ("system", "Give the missing values, briefly and correctly."),
    ("user", "Ines Okafor keeps 1,300 bees in Porto. The keeper is [name] and she has [count] bees."),
    ("assistant", 'The keeper is "Ines Okafor"\nand she has 1,300'),
    ("user", "Is it true that a week has nine days?"),
    ("assistant", "Answer: No"),
    ("user", "What is the [language] of Austria?"),
    ("assistant", 'language: "German"'),
    (
        "user",
        "town: null if not given\nfax: null if not given\nJo works in Cork. The town is [town], the fax is [fax].",
    ),
    ("assistant", 'The town is "Cork"\nthe fax is null'),
    ("user", "Options: catering, repairs, payroll\nNote: the lift is stuck again.\nThe note concerns [team]."),
    ("assistant", "The note concerns repairs"),
    ("user", "Tom sold his boat in May.\nIs it true that Tom had a boat?"),
    ("assistant", "Answer: Yes"),
    ("user", "On 9 March 1998 we packed rope, a tent and maps. We packed [things] on [day]."),
    ("assistant", 'things as a JSON list: ["rope", "tent", "maps"]\nday as YYYY-MM-DD: "1998-03-09"'),
)

_NOTATIONS = {
    "array": "a JSON list",
    "object": "a JSON object",
    "date": "YYYY-MM-DD",
    "time": "24-hour HH:MM",
    "date-time": "YYYY-MM-DDTHH:MM",
    "duration": "an ISO 8601 duration",
}
_RULES = {"integer": number_rule, "number": number_rule, "string": string_rule}
_SENTENCE_END = re.compile(r"[.!?][\"')\u201d]*\s+|\n")
_IN_QUESTION = re.compile(r"[^.!\n]*\?")
_PLAIN_WORDS = re.compile(r"\S+( \S+)*")
_NUMBER_OR_NULL = re.compile(r"null|-?[0-9,]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_LONGEST_LEAD = 120
_ANSWER = "Answer:"
_TRUTH = {"Yes": "true", "No": "false"}
_NULL = "null"


@dataclass(frozen=True, slots=True)
class Blank:
    """One value to ask for."""

    name: str
    lead: str
    """The start of its line in the reply."""
    grammar: str
    words: Mapping[str, str]
    """For a choice, the JSON that each permitted word stands for."""
    is_text: bool
    note: str
    is_bounded: bool
    figures: Mapping[str, str] | None = None

    def written(self, value: object) -> str:
        """The rest of the line that holds `value`."""
        as_json = json.dumps(value, ensure_ascii=False)
        return next((word for word, meant in self.words.items() if meant == as_json), as_json)

    def to_json(self, written: str) -> str:
        """The value that the rest of the line holds."""
        if self.is_text and written != _NULL and not written.startswith('"'):
            return json.dumps(written.removesuffix("."), ensure_ascii=False)
        if self.figures and (figure := copied_figure(written, self.figures)):
            return figure
        scalar = _NUMBER_OR_NULL.match(written)
        return scalar[0].replace(",", "") if scalar else written


def blanks_of(parts: Sequence[str | Hole], schema: Schema) -> list[Blank]:
    leads, fields = _leads(parts), schema["properties"]
    if not leads and len(fields) == 1:
        leads = dict.fromkeys(fields, _ANSWER)
    return [_blank(name, resolve(field, schema), leads.get(name), schema) for name, field in fields.items()]


def filling_prompt(text: str, blanks: Sequence[Blank], instructions: str | None) -> str:
    # Instructions go here and not before the examples, which would both contradict them and fall out of the cache.
    return "\n".join(filter(None, [instructions, *(blank.note for blank in blanks), text]))


def claim_question(claim: str) -> str:
    """The last sentence is the claim, and any before it are its evidence."""
    start = max((end.end() for end in _SENTENCE_END.finditer(claim.rstrip())), default=0)
    return f"{claim[:start].rstrip()}\nIs it true that {claim[start:].rstrip('. ')}?".lstrip()


def _blank(name: str, field: Schema, lead: str | None, root: Schema) -> Blank:
    label, notes = name.replace("_", " "), list(_descriptions(name, field, root, set()))
    others = [option for option in field.get("anyOf", ()) if keywords(option).get("type") != "null"]
    is_optional = len(others) == 1 and len(field["anyOf"]) == 2
    if is_optional:
        field = resolve(others[0], root)
        notes.append(f"{label}: {_NULL} if not given")
    kind, choices = field.get("type"), field.get("enum", [])
    if choices:
        notes.append(f"Options: {', '.join(map(str, choices))}")
    if notation := _NOTATIONS.get(field.get("format") or str(kind)):
        lead = f"{label} as {notation}:"

    words: dict[str, str] = {}
    if kind == "boolean" and not choices and "const" not in field:
        words, lead = _TRUTH, lead or (_ANSWER if len(root["properties"]) == 1 else None)
    elif all(isinstance(choice, str) and choice != _NULL and _PLAIN_WORDS.fullmatch(choice) for choice in choices):
        words = {choice: json.dumps(choice, ensure_ascii=False) for choice in choices}
    elif not any(isinstance(choice, list | dict) for choice in choices):
        words = {(as_json := json.dumps(choice, ensure_ascii=False)): as_json for choice in choices}
    if words and is_optional:
        words = {**words, _NULL: _NULL}
    is_number = kind in ("integer", "number")
    rule = _RULES.get(str(kind), json_rule)(field, root)
    grammar = line_grammar(f'"{_NULL}" | {rule}' if is_optional else rule, is_number=is_number)
    if figures := field.get(FIGURES):
        grammar = figure_grammar(figures, rule, is_optional=is_optional)
    is_bounded = bool(choices or field.keys() & {"maxItems", "maxLength"})
    return Blank(name, lead or f"{label}:", grammar, words, kind == "string", "\n".join(notes), is_bounded, figures)


def _descriptions(name: str, given: Schema | bool, root: Schema, seen: set[str]) -> Iterator[str]:
    """What the author said about a value and its parts. The grammar shows the model everything else."""
    field = keywords(given)
    if field.get("$ref") in seen:
        return
    if "$ref" in field:
        seen.add(field["$ref"])
    field = resolve(field, root)
    if field.get("description"):
        yield f"{name.replace('_', ' ')}: {field['description']}"
    parts = [(name, part) for part in (*field.get("anyOf", ()), field.get("items")) if isinstance(part, dict)]
    for part_name, part in (*parts, *field.get("properties", {}).items()):
        yield from _descriptions(part_name, part, root, seen)


def _leads(parts: Sequence[str | Hole]) -> dict[str, str]:
    """For each hole, the words of its sentence that come before it, where they can be continued."""
    leads = {}
    for index, part in enumerate(parts):
        if isinstance(part, Hole):
            before = parts[index - 1] if index else ""
            after = "".join(later for later in parts[index + 1 :] if isinstance(later, str))
            lead = _SENTENCE_END.split(before)[-1].strip(" ,;") if isinstance(before, str) else ""
            is_usable = len(lead.split()) > 2 and len(lead) <= _LONGEST_LEAD and not _IN_QUESTION.match(after)
            leads[part.name] = lead if is_usable else ""
    return leads
