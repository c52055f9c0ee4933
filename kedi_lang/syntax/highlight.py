"""The Pygments lexer for Kedi, for terminals, exported notebooks and documentation."""

# The stubs of Pygments leave bygroups() and using() untyped.
# mypy: allow-untyped-calls

from __future__ import annotations

import re
from typing import Any, ClassVar

from pygments.lexer import RegexLexer, bygroups, default, include, using
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from kedi_lang.syntax.landmarks import STRING

# \w alone would cut names at their combining marks.
_NAME = r"(?:[^\W\d][\w\u0300-\u1dff]*+)"
_BLANK = r"[^\S\n]"
_PYTHON = using(PythonLexer)
_TARGET = rf"\[{_NAME}{_BLANK}*+(?::(?:[^\n\]]|\](?!{_BLANK}*(?::?=|<<)))*)?\]{_BLANK}*(?::?=|<<)"
_FENCE = rf"(```)([^`\n]*\n)((?:(?!{_BLANK}*```{_BLANK}*$).*(?:\n|\Z))*)({_BLANK}*)(```)?"
_FENCE_PARTS = bygroups(String.Backtick, Text, _PYTHON, Whitespace, String.Backtick)


class KediLexer(RegexLexer):
    """Prompts are plain text, so that captures, substitutions and embedded Python stand out."""

    name = "Kedi"
    aliases = ("kedi",)
    filenames = ("*.kedi",)
    mimetypes = ("text/x-kedi",)
    flags = re.MULTILINE

    tokens: ClassVar[dict[str, list[Any]]] = {
        "root": [
            (r"\s+", Whitespace),
            (rf"###{_BLANK}*\n(?:(?!{_BLANK}*###{_BLANK}*$).*\n)*(?:{_BLANK}*###)?", Comment.Multiline),
            # Part of the prompt in a template block and a comment elsewhere, so it is drawn as neither.
            (r"#{2,3} .*", Generic.Subheading),
            (r"#.*", Comment.Single),
            (_FENCE, _FENCE_PARTS),
            (r">>", Keyword, "text"),
            (rf">{_BLANK}*(?:show|system|instructions|if|loop)\b", Keyword, ("text", "header")),
            (rf">{_BLANK}*(?:output|task|await|metric)\b", Keyword, "signature"),
            (rf">{_BLANK}*\w+", Keyword, "setting"),
            (r"@(?:test|eval)(?=:)", Keyword, "setting"),
            (rf"(@)({_NAME})", bygroups(Keyword.Declaration, Name.Function), "signature"),
            (rf"(~)({_NAME})", bygroups(Keyword.Declaration, Name.Class), "signature"),
            (rf"(?={_TARGET})(\[)({_NAME})", bygroups(Punctuation, Name.Variable), ("text", "operator", "type")),
            (r"(?=.)", Text, ("text", "operator")),
        ],
        "shared": [
            (r"(`)([^`\n]+)(`)", bygroups(String.Backtick, _PYTHON, String.Backtick)),
            (r"(?<=\s)#(?![\d<\[]).*", Comment.Single),
            (rf"{_BLANK}+", Whitespace),
        ],
        "header": [
            (rf"({_BLANK}*)(\[)({_NAME})(\])", bygroups(Whitespace, Punctuation, Name.Variable, Punctuation)),
            (r":", Punctuation, "#pop"),
            default("#pop"),
        ],
        "operator": [
            (rf"({_BLANK}*)(:?=|<<)({_BLANK}*)", bygroups(Whitespace, Operator, Whitespace), ("#pop", "value")),
            default("#pop"),
        ],
        "value": [(_FENCE, _FENCE_PARTS, "#pop"), default("#pop")],
        "forms": [
            (rf"\\{_BLANK}*\n|\\.|~~", String.Escape),
            (rf"(<)({_NAME})(>)", bygroups(Punctuation, Name.Variable, Punctuation)),
            (rf"(<)({_NAME})(\()", bygroups(Punctuation, Name.Function, Punctuation), "arguments"),
            (r"(<)(`)([^`\n]+)(`)(>)", bygroups(Punctuation, String.Backtick, _PYTHON, String.Backtick, Punctuation)),
            (rf"(\[)({_NAME})(?={_BLANK}*[\]:])", bygroups(Punctuation, Name.Variable), "type"),
            include("shared"),
            (r"\w+|.", Text),
        ],
        "text": [include("forms"), default("#pop")],
        "arguments": [(r"\)>", Punctuation, "#pop"), (r",", Punctuation), include("forms"), default("#pop")],
        "setting": [(r":", Punctuation), include("shared"), (r"\w+|.", Name), default("#pop")],
        "symbols": [
            include("shared"),
            (STRING.replace("[^", r"[^\n"), String),
            (r"-?\d[\w.]*", Number),
            (r"(?:None|True|False)\b", Keyword.Constant),
            (r"->|[|=]", Operator),
            (r"\[", Punctuation, "type"),
        ],
        "type": [
            (r"\]", Punctuation, "#pop"),
            include("symbols"),
            (_NAME, Keyword.Type),
            (r".", Punctuation),
            default("#pop"),
        ],
        "signature": [
            (r"\(", Punctuation, "parameters"),
            include("symbols"),
            (_NAME, Keyword.Type),
            (r".", Punctuation),
            default("#pop"),
        ],
        "parameters": [
            (r"\)", Punctuation, "#pop"),
            (rf"([:|])({_BLANK}*)(?!None\b)({_NAME})", bygroups(Punctuation, Whitespace, Keyword.Type)),
            include("symbols"),
            (_NAME, Name.Variable),
            (r"\n(?!\s*+[>=@~])\s*", Whitespace),
            (r".", Punctuation),
            default("#pop"),
        ],
    }
