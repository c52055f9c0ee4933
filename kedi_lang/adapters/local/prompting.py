"""How a small model is asked for typed values.

It is shown a fixed set of examples, which stay in llama.cpp's cache. Its reply is then begun for it, one line for each
value, with the words that lead up to the hole, so that it only has to finish a sentence.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kedi_lang.adapters.local.grammar import Schema, json_rule, line_grammar, number_rule, resolve, words_rule
from kedi_lang.adapters.local.model import Turn
from kedi_lang.calls.request import Hole

EXAMPLES: tuple[Turn, ...] = (
    ("system", "Give the missing values, briefly and correctly."),
    ("user", "Ines Okafor keeps 1,300 bees in Porto. The keeper is [name] and she has [count] bees."),
    ("assistant", 'The keeper is "Ines Okafor"\nand she has 1,300'),
    ("user", "Is it true or false that a week has nine days?"),
    ("assistant", "Answer: false"),
    ("user", "What is the [language] of Austria?"),
    ("assistant", 'language: "German"'),
    ("user", "Options: catering, repairs, payroll\nNote: the lift is stuck again.\nThe note concerns [team]."),
    ("assistant", "The note concerns repairs"),
    ("user", "Tom sold his boat in May.\nIs it true or false that Tom had a boat?"),
    ("assistant", "Answer: true"),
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
_SENTENCE_END = re.compile(r"[.!?][\"')\u201d]*\s+|\n")
_IN_QUESTION = re.compile(r"[^.!\n]*\?")
_PLAIN_WORDS = re.compile(r"\S+( \S+)*")
_NUMBER = re.compile(r"-?[0-9,]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_LONGEST_LEAD = 120


@dataclass(frozen=True, slots=True)
class Blank:
    """One value to ask for."""

    name: str
    lead: str
    """The start of its line in the reply."""
    grammar: str
    to_json: Callable[[str], str]
    """Translates the rest of the line."""
    note: str
    is_bounded: bool


def blanks_of(parts: Sequence[str | Hole], schema: Schema) -> list[Blank]:
    leads, fields = _leads(parts), schema["properties"]
    if not leads and len(fields) == 1:
        leads = dict.fromkeys(fields, "Answer:")
    return [_blank(name, resolve(field, schema), leads.get(name), schema) for name, field in fields.items()]


def question(text: str, blanks: Sequence[Blank], instructions: str | None) -> str:
    # Instructions go here and not before the examples, which would both contradict them and fall out of the cache.
    return "\n".join(filter(None, [instructions, *(blank.note for blank in blanks), text]))


def claim_question(claim: str) -> str:
    """The last sentence is the claim, and any before it are its evidence."""
    start = max((end.end() for end in _SENTENCE_END.finditer(claim.rstrip())), default=0)
    return f"{claim[:start].rstrip()}\nIs it true or false that {claim[start:].rstrip('. ')}?".lstrip()


def _blank(name: str, field: Schema, lead: str | None, root: Schema) -> Blank:
    label, kind, choices = name.replace("_", " "), field.get("type"), field.get("enum", [])
    notes = [f"{label}: {field['description']}"] if field.get("description") else []
    if choices:
        notes.append(f"Options: {', '.join(map(str, choices))}")
    if notation := _NOTATIONS.get(field.get("format") or str(kind)):
        lead = f"{label} as {notation}:"
    to_json: Callable[[str], str]
    if choices and all(isinstance(choice, str) and _PLAIN_WORDS.fullmatch(choice) for choice in choices):
        grammar, to_json = line_grammar(words_rule(choices), is_number=False), _quoted
    elif kind in ("integer", "number"):
        grammar, to_json = line_grammar(number_rule(field, root), is_number=True), _bare_number
    else:
        grammar, to_json = line_grammar(json_rule(field, root), is_number=False), str
    is_bounded = bool(choices or field.keys() & {"maxItems", "maxLength"})
    return Blank(name, lead or f"{label}:", grammar, to_json, "\n".join(notes), is_bounded)


def _leads(parts: Sequence[str | Hole]) -> dict[str, str]:
    """For each hole, the words of its sentence that come before it, where they can be continued."""
    leads = {}
    for index, part in enumerate(parts):
        if isinstance(part, Hole):
            before = parts[index - 1] if index else ""
            after = "".join(later for later in parts[index + 1 :] if isinstance(later, str))
            lead = _SENTENCE_END.split(before)[-1].strip(" ,;") if isinstance(before, str) else ""
            is_usable = len(lead.split()) > 1 and len(lead) <= _LONGEST_LEAD and not _IN_QUESTION.match(after)
            leads[part.name] = lead if is_usable else ""
    return leads


def _quoted(word: str) -> str:
    return json.dumps(word, ensure_ascii=False)


def _bare_number(written: str) -> str:
    number = _NUMBER.match(written)
    return number[0].replace(",", "") if number else written
