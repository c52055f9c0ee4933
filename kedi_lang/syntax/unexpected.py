"""Words a token that the grammar refused: what came, what would have fitted, and how the line is written."""

from __future__ import annotations

from collections.abc import Set

from kedi_lang.syntax.directives import DIRECTIVES
from kedi_lang.syntax.faults import Fault, brief, describe_character, either
from kedi_lang.syntax.landmarks import unclosed_capture
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.mistakes import place_rule
from kedi_lang.syntax.shapes import Place
from kedi_lang.syntax.tokens import Token

_LINE_ENDS = ("END", "_LINE_END")
_HOLD_CAPTURES = (Kind.PROMPT, Kind.ROW, Kind.BARE)
_WANTED = {
    "NAME": "a name",
    "PYTHON": "an expression in backticks",
    "PLAIN": "a label",
    **{mark: repr(mark) for mark in ("(", ",", ")", "]", "->", "*", ":")},
    **dict.fromkeys(_LINE_ENDS, "the end of the line"),
}


def unexpected_token(token: Token, accepted: Set[str], line: Line, place: Place) -> Fault:
    if token.type == "> else":
        hint = "Put it right after the body of an > if:, at the indentation of that > if:."
        return Fault(line.whole(), "> else: has no > if: above it", hint)
    if token.type == "> map":
        hint = "Put it right after the body of a > loop [item]:, at the same indentation. A loop takes one map."
        return Fault(line.whole(), "> map: has no > loop [item]: directly above it", hint)
    if token.type == "> process":
        hint = "Put it right below an > await, at the same indentation. An > await takes one."
        return Fault(line.whole(), "> process: has no > await directly above it", hint)
    if accepted <= {"_DEDENT", "ROW"}:
        return Fault(line.whole(), f"a second statement cannot stand {place.value}", place_rule(place) or "Remove it.")
    span = line.span(len(line.text), len(line.text)) if token.type in _LINE_ENDS else token.span
    return Fault(span, f"expected {_wanted(accepted)}, but found {_found(token)}", _hint(token, accepted, line))


def _wanted(accepted: Set[str]) -> str:
    if "CONSTANT" in accepted:
        return "a type"
    if "WORDS" in accepted:
        return "text"
    wanted = [words for terminal, words in _WANTED.items() if terminal in accepted]
    # A `[` may follow almost any type, so it is named only where nothing else fits.
    return either(wanted or map(repr, sorted(accepted)))


def _found(token: Token) -> str:
    if token.type in _LINE_ENDS:
        return "the end of the line"
    if token.type == "PYTHON":
        return "a backtick expression"
    return describe_character(token.text) if token.type == "STRAY" else repr(brief(token.text))


def _hint(token: Token, accepted: Set[str], line: Line) -> str:
    if accepted == {"PYTHON"} and line.kind in (Kind.PROCEDURE, Kind.TYPE):
        if token.type in ("CONSTANT", "NAME") and brief(token.text) == token.text and "`" not in token.text:
            return f"A default is Python in backticks. Write `{token.text}`."
        return 'A default is Python in backticks, as in size: int = `3` or unit: str = `"kg"`.'
    if token.type == "(" and "|" in accepted:
        return "In a type, Python goes in backticks, as in Annotated[int, `kedi.Constraints(ge=1)`]."
    if line.kind in _HOLD_CAPTURES and (name := unclosed_capture(line.text)):
        return (
            f"The [ before {brief(name)} is never closed. Put ] right after its type, or write \\[ for a plain bracket."
        )
    match line.kind:
        case Kind.PROCEDURE:
            return "A procedure starts like @name(text, count: int) -> str: and text that starts with @ needs \\@."
        case Kind.TYPE:
            return "A type is written like ~Name(label, count: int) and text that starts with ~ needs \\~."
        case Kind.SUITE:
            return f"Write it as @{line.name}: name:"
        case Kind.ITEM if "]" not in accepted:
            return "List one name a line, without commas or dashes."
        case Kind.DIRECTIVE:
            return _directive_hint(line)
    return 'A typed name is written like [count: int] or [mood: Literal["good", "bad"]]. A plain bracket is \\[.'


def _directive_hint(line: Line) -> str:
    if line.name == "import":
        return "A module path is names joined by /, without .kedi, dots or quotes, as in > import: folder/module"
    if line.name == "export":
        return "Write > export: * or list one name a line below > export:"
    if line.name == "else" and line.text[line.head :].lstrip(": ").startswith("if"):
        return "There is no else-if. Write > else: and nest an > if: inside it."
    if line.name == "loop":
        return "Write it as > loop [item]: `items`: with one untyped name, or as > loop: `condition`:"
    return f"Write it as in {DIRECTIVES[line.name].usage}"
