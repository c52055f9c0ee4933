"""Tokens for text: prompts, claims, right-hand sides and call arguments."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass

from kedi_lang.model.limits import MAX_NESTING
from kedi_lang.syntax.embedded import python_tree
from kedi_lang.syntax.faults import Fault, brief, too_deep
from kedi_lang.syntax.landmarks import capture_end, name_end
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.mistakes import python_hint
from kedi_lang.syntax.symbols import python_span, symbols
from kedi_lang.syntax.tokens import Token

ESCAPES = {character: character for character in "<>[](),=@#~\\`"} | {"n": "\n", "t": "\t", "s": " "}

_SPECIAL = re.compile(r"[\\`<\[]|~~")
_SPECIAL_IN_CALL = re.compile(r"[\\`<\[(),]|~~")
_SPACE = re.compile(r"\s*")
_ANGLE_ATTEMPT = re.compile(r"<([^<>]{1,60})>")
_SQUARE_ATTEMPT = re.compile(r"\[[^\[\]]{1,60}\]")


@dataclass(frozen=True, slots=True)
class TextRules:
    """Which forms a kind of text may hold."""

    what: str
    captures: bool = False
    calls: bool = True
    bare_python: bool = True
    references: bool = False


TEMPLATE = TextRules("a template", captures=True, references=True)
RAW_PROMPT = TextRules("the prompt of <<", references=True)
VALUE = TextRules("a value")
SHOWN = TextRules("> show:")
CLAIM = TextRules("a claim", bare_python=False, references=True)
INSTRUCTIONS = TextRules("instructions", calls=False)


def skip_space(text: str, position: int) -> int:
    return _SPACE.match(text, position).end()  # type: ignore[union-attr]


def text_tokens(line: Line, start: int, rules: TextRules) -> Iterator[Token]:
    """The tokens of the line from `start` on."""
    return _TextLexer(line, rules).tokens(skip_space(line.text, start))


class _TextLexer:
    def __init__(self, line: Line, rules: TextRules) -> None:
        self.line = line
        self.text = line.text
        self.rules = rules
        self.calls: list[tuple[int, int]] = []
        """Where the `<name(` of each open call starts and ends."""
        self.is_in_reference = False
        """The outermost open call is that of a `<<name(`."""
        self._last_reference_end = line.text.rfind(")>>")

    def tokens(self, position: int) -> Iterator[Token]:
        line, text = self.line, self.text
        while found := (_SPECIAL_IN_CALL if self.calls else _SPECIAL).search(text, position):
            at, mark = found.start(), found[0]
            end = position + len(text[position:at].rstrip()) if mark in ",)" else at
            if end > position:
                yield line.token("WORDS", position, end)
            position = yield from self._form(mark, at)
        if self.calls:
            hint = "End the call with )>, or write \\< if this is plain text."
            raise Fault(line.span(*self.calls[-1]), "this call is never closed", hint)
        if position < len(text):
            yield line.token("WORDS", position, len(text))

    def _form(self, mark: str, at: int) -> Generator[Token, None, int]:
        """The tokens of the form that `mark` opens. Returns where it ends."""
        line = self.line
        match mark:
            case "<":
                return (yield from self._angle(at))
            case "[":
                return (yield from self._square(at))
            case "`":
                token, end = python_span(line, at)
                if not self.rules.bare_python and not self.calls:
                    hint = "End a Python condition with a colon. To put a value in a claim, write <`expression`>."
                    raise Fault(line.span(at, end), "a claim cannot hold a bare backtick expression", hint)
                yield token
                return end
            case "\\":
                yield Token("WORDS", self._escaped(at), line.span(at, at + 2))
                return at + 2
            case "~~":
                yield Token("WORDS", "~", line.span(at, at + 2))
                return at + 2
            case ",":
                yield line.token(",", at, at + 1)
                return (yield from self._argument(at + 1))
            case ")" if self.text.startswith(")>", at):
                self.calls.pop()
                yield line.token(")", at, at + 1)
                yield line.token(">", at + 1, at + 2)
                return (yield from self._close_reference(at + 2)) if self.is_in_reference and not self.calls else at + 2
            case ")":
                hint = "End the call with )>, or write \\) for a parenthesis in an argument."
                raise Fault(line.span(at, at + 1), "this ) is not followed by the > that ends a call", hint)
            case _:
                hint = "Write \\( and \\) for plain ones, <inner(...)> for a call, or put Python in backticks."
                raise Fault(line.span(at, at + 1), "a parenthesis in a call argument must be escaped", hint)

    def _escaped(self, at: int) -> str:
        escape = self.text[at : at + 2]
        if escape[1:] not in ESCAPES:
            hint = "Quotes need no escape." if escape[1:] in ("'", '"') else "Write \\\\ for a backslash."
            raise Fault(self.line.span(at, at + len(escape)), f"unknown escape {escape}", hint)
        return ESCAPES[escape[1]]

    def _argument(self, position: int) -> Generator[Token, None, int]:
        position = skip_space(self.text, position)
        yield self.line.token("ARGUMENT", position, position)
        return position

    def _angle(self, at: int) -> Generator[Token, None, int]:
        line, text = self.line, self.text
        if text.startswith("<`", at):
            token, end = python_span(line, at + 1)
            if not text.startswith(">", end):
                hint = "Add > after the closing backtick, or write \\< for a plain <."
                raise Fault(line.span(at, end), "this <`...` is not closed by >", hint)
            yield from (line.token("<", at, at + 1), token, line.token(">", end, end + 1))
            return end + 1
        end = name_end(text, at + 1)
        if end == at + 1:
            if text.startswith("<<", at) and (after := name_end(text, at + 2)) > at + 2:
                # Where nothing can be attached, released programs have a call between plain angle brackets.
                may_attach = self.rules.references and not self.calls
                is_call = may_attach and text.startswith("(", after) and after < self._last_reference_end
                if is_call or text.startswith(">>", after):
                    return (yield from self._reference(at, after, is_call=is_call))
            yield line.token("WORDS", at, end)
            return end
        if not text.startswith((">", "("), end):
            raise self._bad_angle(at, end)
        yield from (line.token("<", at, at + 1), line.token("NAME", at + 1, end), line.token(text[end], end, end + 1))
        if text[end] == ">":
            return end + 1
        if not self.rules.calls:
            hint = "Bind the result first, as in [text] = <name(...)>, and write <text> here."
            raise Fault(line.span(at, end + 1), f"{self.rules.what} cannot call a procedure", hint)
        self.calls.append((at, end + 1))
        if len(self.calls) > MAX_NESTING:
            raise too_deep(line.span(at, end + 1), "calls")
        after = skip_space(text, end + 1)
        return after if text.startswith(")", after) else (yield from self._argument(after))

    def _reference(self, at: int, after_name: int, *, is_call: bool) -> Generator[Token, None, int]:
        if self.calls or not self.rules.references:
            inner = brief(self.text[at + 2 : after_name])
            where = "a call argument" if self.calls else self.rules.what
            raise Fault(
                self.line.span(at, after_name + 2),
                f"<<{inner}>> attaches a value to a prompt, so it cannot stand in {where}",
                f"Write <{inner}> for the value, or \\<<{inner}>> for its text between angle brackets.",
            )
        yield self.line.token("<", at, at + 1)
        self.is_in_reference = True
        end = yield from self._angle(at + 1)
        return end if is_call else (yield from self._close_reference(end))

    def _close_reference(self, at: int) -> Generator[Token, None, int]:
        if not self.text.startswith(">", at):
            hint = "End it with )>>, or write \\< for a plain < before a call."
            raise Fault(self.line.span(at - 2, at), "this <<...( is not closed by )>>", hint)
        self.is_in_reference = False
        yield self.line.token(">", at, at + 1)
        return at + 1

    def _bad_angle(self, at: int, end: int) -> Fault:
        hint = "Write <name> to read a value, or \\< for a plain <."
        if attempt := _ANGLE_ATTEMPT.match(self.text, at):
            if self.text[end] in ".[":
                hint = f"Only a name fits between < and >. For Python, use backticks: <`{attempt[1]}`>."
            if self.text[end] in ".[" and self.text.endswith("<", 0, at) and self.text.startswith(">", attempt.end()):
                hint = f"Only a name or a call fits between << and >>. Bind it first: [value: Any] = `{attempt[1]}`."
            end = attempt.end()
        elif self._is_python():
            hint = python_hint(self.text)
        else:
            hint = f"This < is never closed. Write {brief(self.text[at:end])}>, or \\< for a plain <."
        return Fault(self.line.span(at, end), f"{brief(self.text[at:end])} is not a substitution", hint)

    def _is_python(self) -> bool:
        return self.line.kind is Kind.BARE and python_tree(self.text, "eval") is not None

    def _square(self, at: int) -> Generator[Token, None, int]:
        line, text = self.line, self.text
        after_name = name_end(text, at + 1)
        if after_name == at + 1 and not text.startswith("[`", at):
            yield line.token("WORDS", at, at + 1)
            return at + 1
        end = capture_end(text, at)
        if end is None:
            attempt = _SQUARE_ATTEMPT.match(text, at)
            end = attempt.end() if attempt else after_name
            hint = "Write \\[ for a plain bracket. A capture is one name, as in [answer] or [answer: int]."
            if not attempt and after_name > at + 1 and text.count("[", at) > text.count("]", at):
                hint = f"This [ is never closed. Write {brief(text[at:end])}], or \\[ for a plain bracket."
            elif (" for " in text or text[at - 1 : at].strip()) and self._is_python():
                hint = python_hint(text)
            raise Fault(line.span(at, end), f"{brief(text[at:end])} is not a capture", hint)
        if self.calls or not self.rules.captures:
            name, where = brief(text[at + 1 : after_name]), "a call argument" if self.calls else self.rules.what
            hint = f"Ask for it in a >> template, write <{name}> to read a value, or \\[ for a plain bracket."
            raise Fault(line.span(at, end), f"the capture [{name}] cannot stand in {where}", hint)
        yield from symbols(line, at, end, one_bracket=True)
        # A stray ) ends the symbols early. Going on from there would search the rest of the line at every later [.
        return end
