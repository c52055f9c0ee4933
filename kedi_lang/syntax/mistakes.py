"""Faults of whole lines, each with a guess at what the author meant."""

from __future__ import annotations

import re

from kedi_lang.model.suggest import did_you_mean
from kedi_lang.syntax.directives import DIRECTIVES
from kedi_lang.syntax.embedded import python_construct, python_tree
from kedi_lang.syntax.faults import Fault, brief, describe_character, either
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.shapes import DirectiveSpec, Place, Shape

_NO_JUMPS = "A loop ends through its condition, or with a = that returns."
_BORROWED_WORDS = {
    "elif": "There is no elif. Write > else: and nest an > if: inside it.",
    "elseif": "There is no elif. Write > else: and nest an > if: inside it.",
    "if": "A Kedi branch is > if: `condition`:",
    "else": "A Kedi branch continues with > else:",
    "for": "A Kedi loop is > loop [item]: `items`:",
    "while": "A Kedi loop is > loop: `condition`:",
    "break": _NO_JUMPS,
    "continue": _NO_JUMPS,
    "return": "Return a value with = at the start of a line.",
    "def": "A Kedi procedure is @name(parameters):, and a Python function goes in a ``` fence.",
    "class": "A Kedi type is ~Name(fields), and a Python class goes in a ``` fence.",
    "print": "Print with > show: text",
}
_PLACE_RULES = {
    Place.PROFILE: "A profile holds only directives that configure calls, such as > model: and > system:.",
    Place.CAPABILITY: "A capability holds only instructions, use, mcp, subagent, approval, hooks, requires and defer.",
    Place.TEST: "A @test: suite holds only > case: label: blocks.",
    Place.CASE: "A case holds only Python, on backtick lines or in a fence.",
    Place.EVAL: "An @eval: suite holds only > data:, > test_data:, > metric: and > at_least:.",
    Place.RESULT: "The body is one return: = `expression`, or = ``` above a fence that returns.",
    Place.TEMPLATE: "The body is exactly one template. Move other statements before or after it.",
    Place.GROUP: "A task group holds only > await lines. Put other statements in a > process: below one of them.",
    Place.MANIFEST: "package.kedi holds only comments and one > package: name: block.",
}
_SUITES = {Place.TEST, Place.EVAL}
_INVISIBLE = "\ufeff\u200b\u200c\u200d\u2060"
_PYTHON_DEFINITION = re.compile(r"(?:async\s+)?(def)\s+\w++\s*+\(|(class)\s+\w++\s*+(?:\(.*\))?:$")
_ALMOST_BINDING = re.compile(r"\[[^\[\]]*+\]\s*+(?:[-+*/|]=|:?=|<<|:\s*+[\w\[\], |]++=)")
_PIP_COMMAND = re.compile(r"(?:python3? -m )?pip install(?: --?[\w-]+)* [^\s?]++")
_FIRST_WORD = re.compile(r"\w*")


def place_rule(place: Place) -> str | None:
    """What a place may hold, unless that is any statement."""
    return _PLACE_RULES.get(place)


def refuse_bare_code(line: Line) -> None:
    """Stops a line that was meant as code from being sent, and paid for, as a prompt."""
    text = line.text
    if not text:
        raise Fault(line.whole(), "this backslash joins nothing", "Delete it.")
    if text[0] in _INVISIBLE:
        message = f"this line starts with the invisible character {describe_character(text[0])}"
        raise Fault(line.span(0, 1), message, "Delete it. It often comes along with pasted text.")
    if definition := _PYTHON_DEFINITION.match(text):
        word = definition[1] or definition[2]
        raise Fault(line.whole(), f"a Python {word} cannot stand outside a fence", _BORROWED_WORDS[word])
    if text.isidentifier():
        hint = (
            _BORROWED_WORDS.get(text)
            or f"Write = <{brief(text)}> for a value, `backticks` to run Python, or >> to send it."
        )
        raise Fault(line.whole(), f"the single word {brief(text)} is not sent as a prompt", hint)
    if construct := python_construct(text):
        raise _python_fault(line, construct, python_hint(text))
    if _PIP_COMMAND.fullmatch(text):
        hint = f"In a notebook, write %{brief(text[text.index('pip') :])}. Anywhere else, run it in a shell."
        raise Fault(line.whole(), "this line is a shell command, so it is not sent as a prompt", hint)
    if _ALMOST_BINDING.match(text):
        hint = "A binding is [name] = value, [name: Type] = value or [name] := value. To send the line, start with >>."
        raise Fault(line.whole(), "this looks like a binding, but is not one", hint)


def refuse_python_row(line: Line) -> None:
    if construct := python_construct(line.text):
        hint = "Put it in a fence to run it. To send it, remove the blank line above or start a new >>."
        raise _python_fault(line, construct, hint)


def _python_fault(line: Line, construct: str, hint: str) -> Fault:
    return Fault(line.whole(), f"this line is a Python {construct}, so it is not sent as a prompt", hint)


def python_hint(code: str) -> str:
    """For Python on a line of its own. Backticks alone would run an expression and drop its value."""
    if "`" in code:
        return "Put it in a fence to run it, or start it with >> to send it."
    if code.startswith("print(") or python_tree(code, "eval") is None:
        return "Put it in backticks to run it, or start it with >> to send it."
    written = f"= `{code}`" if brief(code) == code else "it in backticks after an ="
    return f"To see its value, write {written}. In backticks alone it only runs; after >> it is sent."


def refuse_python_prompt(line: Line) -> None:
    if line.text.startswith(">>> "):
        hint = "Put Python in backticks or a fence, without the >>>. A template starts with >>."
        raise Fault(line.span(0, 3), ">>> is the prompt of Python's console", hint)


def label_hint(label: str) -> str:
    """For a fence that has a label."""
    if label == "kedi":
        return "This looks like Markdown. Keep the Kedi code and delete the ``` lines around it."
    if label.startswith("py"):
        return "Write ``` alone. What a fence holds is always Python."
    return "A fence runs Python from the next line on. To put backticks in a prompt, write \\`\\`\\`."


def unknown_directive(line: Line) -> Fault:
    name, span = brief(line.name), line.span(0, line.head)
    quoting = "Start a template with >>, or write \\> for text that starts with >, such as a Markdown quote."
    if not name:
        return Fault(span, "a directive's name must follow >", quoting)
    if name in DIRECTIVES["settings"].keys:
        return Fault(span, f"unknown directive {name}", f"{name} is a setting. Indent it below > settings:")
    guess = did_you_mean(name.lower(), DIRECTIVES) if line.text[line.head :].lstrip()[:1] in ("", ":", "[") else None
    return Fault(span, f"unknown directive {name}", _BORROWED_WORDS.get(name) or guess or quoting)


def misplaced_directive(line: Line, spec: DirectiveSpec, place: Place, move: str | None) -> Fault:
    """`move` says how to indent the line, if a body around it could hold it."""
    home = f"It belongs {either(allowed.value for allowed in Place if allowed in spec.places)}."
    if place is Place.TOP and Place.MANIFEST not in spec.places:
        home += f" If one is above, this > {spec.name}: is indented too little: line it up with that body."
    hint = (spec.places <= _SUITES and move) or place_rule(place) or home
    return Fault(line.span(0, line.head), f"> {spec.name}: cannot stand {place.value}", hint)


def misplaced_statement(line: Line, place: Place, move: str | None) -> Fault:
    if line.kind is Kind.SUITE:
        return Fault(line.whole(), f"@{line.name}: cannot stand {place.value}", "Move the suite to the top level.")
    hint = move if move and line.kind is Kind.RETURN else _PLACE_RULES[place]
    return Fault(line.whole(), f"this line cannot stand {place.value}", hint)


def missing_body(header: Line) -> Fault:
    spec = DIRECTIVES[header.name] if header.kind is Kind.DIRECTIVE else None
    what = f"> {header.name}:" if spec else f"@{header.name}:" if header.name else "this procedure"
    if spec and not spec.usage.endswith(":"):
        return Fault(header.whole(), f"{what} has no body", f"Indent lines below it, or write it as in {spec.usage}")
    return Fault(header.whole(), f"{what} has no body", "Indent the lines that belong to it.")


def unexpected_indent(line: Line, above: Line | None, move: str | None) -> Fault:
    hint = _indent_hint(line, above, move or "Line it up with the statement above.")
    return Fault(line.whole(), "this line is indented, but no header opens a block here", hint)


def _indent_hint(line: Line, above: Line | None, usual: str) -> str:
    if above is None:
        return "Remove the indentation."
    if above.kind is Kind.BARE and above.text.endswith(":"):
        word = _FIRST_WORD.match(above.text)[0]  # type: ignore[index]
        if word in DIRECTIVES and word not in _BORROWED_WORDS:
            return f"The line above needs its >, as in {DIRECTIVES[word].usage}"
        return _BORROWED_WORDS.get(word) or "Start the line above with >> to send both as one prompt."
    if above.kind in (Kind.PROMPT, Kind.ROW) and line.kind is not Kind.PYTHON and line.text[:1] in tuple(">=@~["):
        return f"{usual} If it is a row of the template, start it with \\{line.text[0]}."
    if above.kind is Kind.DIRECTIVE and DIRECTIVES[above.name].shape is Shape.MODULE:
        return "The line above a list of names ends with a colon."
    if above.kind is Kind.DIRECTIVE and line.kind is Kind.ITEM:
        return f"> {above.name}: takes a value on its line or an indented body, not both."
    if above.kind in (Kind.BARE, Kind.BINDING, Kind.RETURN) and not above.fence and line.kind is Kind.BARE:
        return f"{usual} To continue that line, end it with \\."
    return usual
