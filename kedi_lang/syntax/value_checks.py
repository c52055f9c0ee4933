"""Checks a directive's literal values and keys against the table. Backtick values are the runtime's to check."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping

from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.syntax.directive_rules import OWN_RULES, header_span, key_span, listed_values
from kedi_lang.syntax.directives import CONNECTION_KEYS, DIRECTIVES
from kedi_lang.syntax.faults import brief, choose_from, either
from kedi_lang.syntax.indentation import misindented_return
from kedi_lang.syntax.literals import plain_value
from kedi_lang.syntax.nodes import Directive, Entry, Plain, Python
from kedi_lang.syntax.shapes import Key, Shape, ValueKind, ValueRule

_KEYS_WORTH_LISTING = 16
_OTHER_KIND = {"adapter": ("agent", "an agent harness"), "agent": ("adapter", "a framework")}
_EXAMPLES = {
    ValueKind.NAME: "Write one name, without quotes, commas or dashes.",
    ValueKind.BOOLEAN: "Write true or false.",
    ValueKind.STRINGS: 'Write it on one line, as in ["first", "second"].',
    ValueKind.STRING_MAP: 'Write it on one line, as in {"NAME": "value"}.',
}
# Not with a unit, since `5k` and `90%` mean other numbers than they show.
_DRESSED_NUMBER = re.compile(r"""["'$]?(\d{1,15}(?:\.\d*[1-9])?|[1-9]\d{0,2}(?:,\d{3})+)(?:\.0*)?["'$]?""")
_PERCENT = re.compile(r"(\d{1,3}(?:\.\d{1,3})?) ?%")
_SUBSTITUTION = re.compile(r"<`?(\w+)`?>")


def directive_faults(directive: Directive) -> Iterator[Diagnostic]:
    """The faults that the table shows or, if there are none, those of the directive's own rules."""
    faults = list(_table_faults(directive))
    own_rule = OWN_RULES.get(directive.name)
    return iter(faults) if faults or not own_rule else own_rule(directive)


def _table_faults(directive: Directive) -> Iterator[Diagnostic]:
    spec, value = DIRECTIVES[directive.name], directive.value
    what = f"> {spec.name}:"
    if value and spec.shape is Shape.ENTRIES:
        yield Diagnostic(value.span, f"{what} takes nothing on its own line", "Indent key: value lines below it.")
    elif not value and spec.shape in (Shape.VALUE, Shape.VALUE_AND_ENTRIES):
        yield Diagnostic(header_span(directive), f"{what} has no value", f"Write it as in {spec.usage}")
    elif value and (fault := _wrong_kind_of_backend(directive) or _value_fault(value, spec.value, what)):
        yield fault
    elif spec.shape is Shape.NAMES:
        faults = (_value_fault(Plain(entry.span, entry.key), spec.value, what) for entry in directive.entries)
        yield from filter(None, faults)
    elif spec.shape is Shape.VALUES:
        yield from filter(None, (_value_fault(one, spec.value, what) for one in listed_values(directive)))
    elif spec.name == "agent" and isinstance(value, Plain):
        yield from _entry_faults(directive, CONNECTION_KEYS.get(value.text, {}), f"{what} {value.text}", value.span)
    elif directive.entries or spec.shape is Shape.VALUE_AND_ENTRIES:
        # Which keys a computed harness needs is not known yet.
        yield from _entry_faults(directive, spec.keys, what, None if spec.name == "agent" else header_span(directive))


def _wrong_kind_of_backend(directive: Directive) -> Diagnostic | None:
    value = directive.value
    if directive.name not in _OTHER_KIND or not isinstance(value, Plain):
        return None
    other, kind = _OTHER_KIND[directive.name]
    if value.text not in DIRECTIVES[other].value.choices:
        return None
    message = f"{value.text} is {kind}, so > {directive.name}: cannot select it"
    return Diagnostic(value.span, message, f"Write > {other}: {value.text}")


def _entry_faults(
    owner: Directive | Entry, keys: Mapping[str, Key], what: str, required_at: Span | None
) -> Iterator[Diagnostic]:
    seen: set[str] = set()
    for entry in owner.entries:
        name, span = entry.key, key_span(entry)
        if name not in keys:
            yield Diagnostic(span, f"{what} has no key {brief(name)}", _key_hint(name, keys))
        elif name in seen:
            yield Diagnostic(span, f"the key {name} is given twice", "Keep one of them.")
        else:
            yield from _one_entry_faults(entry, keys[name])
        seen.add(name)
    if required_at and seen <= keys.keys():
        for key in keys.values():
            if key.required and key.name not in seen:
                hint = f"Add an indented line {key.name}: ... below it. {key.help}"
                yield Diagnostic(required_at, f"{what} needs the key {key.name}", hint)


def _key_hint(name: str, keys: Mapping[str, Key]) -> str:
    if not keys:
        return "It takes no keys. Options go below > settings:"
    if f"{name}_env" in keys:
        return f"Keep secrets out of source: name a variable with {name}_env, or a file with {name}_file."
    if len(keys) > _KEYS_WORTH_LISTING:
        return did_you_mean(brief(name), keys) or "No backend takes it. A provider's own options go in extra_body."
    return choose_from(name, keys)


def _one_entry_faults(entry: Entry, key: Key) -> Iterator[Diagnostic]:
    kind, span = key.value.kind, key_span(entry)
    if kind in (ValueKind.LINES, ValueKind.ENTRIES) or (kind is ValueKind.ONE_OR_LINES and entry.value is None):
        if not entry.entries:
            yield Diagnostic(entry.span, f"{key.name} must be {kind.value}", f"Indent the lines below {key.name}:")
        elif kind is ValueKind.ENTRIES:
            yield from _entry_faults(entry, key.keys, key.name, span)
    elif entry.value is None:
        hint = _EXAMPLES.get(kind, 'Write the value after the colon. A list or dict goes on that line too: {"a": 1}.')
        yield Diagnostic(span, f"{key.name} has no value on its line", hint)
    elif fault := _value_fault(entry.value, key.value, key.name):
        yield fault


def _value_fault(value: Plain | Python, rule: ValueRule, what: str) -> Diagnostic | None:
    if isinstance(value, Python):
        if rule.literal_only:
            return Diagnostic(value.span, f"{what} takes a literal value, not an expression", "Drop the backticks.")
        return None
    text = value.text
    if rule.kind is not ValueKind.NAME and (read := _SUBSTITUTION.fullmatch(text)) and not rule.literal_only:
        return Diagnostic(value.span, f"{what} does not substitute {brief(text)}", f"Write `{brief(read[1])}` instead.")
    if rule.choices and text not in rule.choices:
        return Diagnostic(value.span, f"{what} does not take {brief(text)}", _choice_hint(text, rule, what))
    if not _fits(text, rule):
        hint = _number_hint(text, rule) or misindented_return(text) or _EXAMPLES[rule.kind]
        return Diagnostic(value.span, f"{what} must be {_described(rule)}, not {brief(text)}", hint)
    return None


def _number_hint(text: str, rule: ValueRule) -> str | None:
    """Offers the number that was written, and never another one."""
    if rule.kind not in (ValueKind.INTEGER, ValueKind.NUMBER):
        return None
    if (written := _DRESSED_NUMBER.fullmatch(text)) and _fits(number := written[1].replace(",", ""), rule):
        return f"Write {number} alone."
    if (percent := _PERCENT.fullmatch(text)) and _fits(share := f"{float(percent[1]) / 100:g}", rule):
        return f"Write {share} for {text}."
    return f"Write {_described(rule)}, in digits and without a unit."


def _choice_hint(text: str, rule: ValueRule, what: str) -> str:
    if what == "> approval:" and not did_you_mean(brief(text), rule.choices):
        return f"Use {either(rule.choices)}, or name a handler in backticks."
    if what == "> effort:" and text.lower() == "none":
        return "Write `None` in backticks to clear it."
    return choose_from(text, rule.choices)


def _fits(text: str, rule: ValueRule) -> bool:
    if rule.kind in (ValueKind.ANY, ValueKind.TEXT, ValueKind.ONE_OR_LINES):
        return True
    if rule.kind is ValueKind.NAME:
        return text.isidentifier()
    match rule.kind, plain_value(text):
        case _, bool():
            return rule.kind is ValueKind.BOOLEAN
        case (ValueKind.INTEGER, int(number)) | (ValueKind.NUMBER, int(number) | float(number)):
            largest = sys.float_info.max
            lowest = -largest if rule.minimum is None else rule.minimum
            return lowest <= number <= (largest if rule.maximum is None else rule.maximum)
        case ValueKind.STRINGS, list(items) | tuple(items):
            return all(isinstance(item, str) for item in items)
        case ValueKind.STRING_MAP, dict(mapping):
            return all(isinstance(item, str) for pair in mapping.items() for item in pair)
    return False


def _described(rule: ValueRule) -> str:
    if rule.maximum is not None:
        return f"{rule.kind.value} from {rule.minimum} to {rule.maximum}"
    return rule.kind.value if rule.minimum is None else f"{rule.kind.value} of at least {rule.minimum}"
