"""Writes kedi.tmLanguage.json. Which directive takes what comes from the parser's own table."""

import json
import re
from pathlib import Path

from kedi_lang.syntax.directives import DIRECTIVES, Place, Shape
from kedi_lang.syntax.landmarks import STRING
from kedi_lang.syntax.text import ESCAPES

PATH = Path(__file__).with_name("kedi.tmLanguage.json")

NAME = r"[_\p{XID_Start}]\p{XID_Continue}*"
HASH = r"(?<=\s)#(?![\d<\[])"
END = rf"(?=\s*(?:{HASH}|$))"
"""Where a line's code ends."""
FENCE_END = r"```(?:\s+#.*)?\s*$"
# A capture, whose type may hold brackets, strings and Python.
TARGET = rf"""\[{NAME}\s*(?::(?<inner>(?>{STRING}|`[^`]*`|[^\[\]"'`]|\[\g<inner>\])*))?\]"""
BINDS = rf"{TARGET}\s*(?::=|<<|=)"
LEAVES_BODY = r"^(?!\1[ \t]|\s*(?:#|$))"

KEYWORD, OPERATOR, MARK = "keyword.control", "keyword.operator", "punctuation.separator"
VARIABLE, FUNCTION, VALUE = "variable.other", "entity.name.function", "string.unquoted"
BACKTICK, ESCAPE, COMMENT = "punctuation.section.embedded", "constant.character.escape", "comment.line.number-sign"


def uses(*rules):
    return [{"include": f"#{rule}"} if isinstance(rule, str) else rule for rule in rules]


def scopes(names):
    """For the groups of a pattern in turn: a scope, a rule for the group's text, or `None`."""
    return {
        str(group): {"name": f"{name}.kedi"} if isinstance(name, str) else name
        for group, name in enumerate(names, 1)
        if name
    }


def match(pattern, *names):
    return {"match": pattern, "captures": scopes(names)}


def region(begin, names, *inside, end="$", closing=()):
    rule = {"begin": begin, "beginCaptures": scopes(names), "end": end, "endCaptures": scopes(closing)}
    return {key: value for key, value in rule.items() if value} | {"patterns": uses(*inside)}


def head(wanted):
    """The start of the directives that are named, or that pass a test."""
    names = wanted.split() if isinstance(wanted, str) else [name for name, spec in DIRECTIVES.items() if wanted(spec)]
    return rf"^([ \t]*)(>\s*(?:{'|'.join(names)}))\b"


def with_body(wanted, on_its_line, *below):
    return region(head(wanted), (None, KEYWORD), on_its_line, "comments", *below, end=LEAVES_BODY)


def after_colon(*inside):
    return region(r"\G\s*(:)", (MARK,), *inside)


def shaped(*shapes):
    return lambda spec: spec.shape in shapes


def type_parts(unclosed):
    """`unclosed` is where a bracket that is left open gives up."""
    return [
        match(rf"([rRbBuU]{{0,2}}(?:{STRING}))", "string.quoted"),
        match(r"\b(None|True|False)\b", "constant.language"),
        match(r"(-?(?:[0-9]|\.[0-9])(?:[eE][+-]|[\w.])*|\.\.\.)", "constant.numeric"),
        match(f"({NAME})", "support.type"),
        match(r"([|=])", OPERATOR),
        match(r"([.,:])", MARK),
        "python",
        "comment",
        region(r"([\[(])", (MARK,), unclosed[0], end=rf"([\])])|{unclosed[1]}", closing=(MARK,)),
    ]


def inline_forms():
    python = {"name": "meta.embedded.line.python", "patterns": [{"include": "source.python"}]}
    call = (MARK, FUNCTION, MARK), "text", match("(,)", MARK)
    escapes = re.escape("".join(ESCAPES))
    return {
        "comment": match(f"({HASH}.*)", COMMENT),
        "python": match("(`)([^`]*)(`)", BACKTICK, python, BACKTICK),
        "type": type_parts(("type", "$")),
        "capture": region(rf"(\[)({NAME})(?=\s*[\]:])", (MARK, VARIABLE), "type", end=r"(\])|$", closing=(MARK,)),
        "text": [
            # It stays open past the line's end, and so does the rule around it.
            region(rf"(\\){END}", (ESCAPE,), "comment", end=r"^[ \t]*#?"),
            match(rf"(\\[{escapes}]|~~)", ESCAPE),
            match("(<)(`[^`]*`)(>)", MARK, {"patterns": uses("python")}, MARK),
            match(f"(<<)({NAME})(>>)", MARK, VARIABLE, MARK),
            region(rf"(<<)({NAME})(\()(?=.*\)>>)", *call, end=r"(\)>>)|$", closing=(MARK,)),
            match(f"(<)({NAME})(>)", MARK, VARIABLE, MARK),
            region(rf"(<)({NAME})(\()", *call, end=r"(\)>)|$", closing=(MARK,)),
            "capture",
            "python",
            "comment",
        ],
        "symbols": [
            region(r"([\[(])", (MARK,), match(f"({NAME})", VARIABLE), end=r"([\])])|$", closing=(MARK,)),
            match(f"({NAME})", "entity.name.section"),
            match("([:/*])", MARK),
            "python",
            "comment",
        ],
        "value": [match(rf"(`[^`]*`){END}", {"patterns": uses("python")}), "comment", match(rf"(\S.*?){END}", VALUE)],
    }


def declarations():
    next_statement = r"^(?=\s*(?:[@~>]|```))"
    parameters = region(
        r"(\()",
        (MARK,),
        "comments",
        "comment",
        match(f"({NAME})", VARIABLE),
        region("(:)|(=)", (MARK, OPERATOR), "comments", "long-type", end=rf"(?=[,)])|{next_statement}"),
        match("(,)", MARK),
        end=rf"(\))|{next_statement}",
        closing=(MARK,),
    )
    end = f"$|{next_statement}"
    rest = [parameters, region("(->)", (OPERATOR,), "long-type", end=end), match("(:)", MARK), "comment"]
    return {
        "long-type": type_parts(("long-type", next_statement)),
        "signature": rest,
        "declarations": [
            region(r"^\s*(@(?:test|eval))(?=\s*:|\s+\w)", (KEYWORD,), "symbols"),
            region(rf"^\s*(@)\s*({NAME})?", ("storage.type.function", FUNCTION), "signature", end=end),
            region(rf"^\s*(~)(?!~)\s*({NAME})?", ("storage.type.class", "entity.name.type"), "signature", end=end),
        ],
    }


def directives():
    key = r"^\s*([^\s:=]+)\s*:"
    entries = [
        # In a value that starts with a quote or a bracket, a # within quotes opens no comment.
        match(rf"""{key}\s*((?=["'\[{{(])(?>{STRING}|.)+?){END}(.*)""", "entity.name.tag", VALUE, rest_of_line()),
        region(key, ("entity.name.tag",), "value"),
        # The members of `> workflow:`.
        region(head("mode tools") + r"\s*:", (None, KEYWORD), "value"),
    ]
    listed = region(r"^\s*(?=\S)", (), "value")
    condition = match(rf"\G\s*(`[^`]*`)\s*(:){END}", {"patterns": uses("python")}, MARK)
    label = match(rf"\G\s*(.*?)\s*(:)?{END}", VALUE, MARK)
    before_colon = match(rf"\G\s*([^`\s].*?)\s*:{END}", VALUE)
    symbols = region(r"\G", (), "symbols")
    return [
        region(head("if loop") + r"\s*(:)", (None, KEYWORD, MARK), condition, "text"),
        region(head("show"), (None, KEYWORD), after_colon("text")),
        region(head("case"), (None, KEYWORD), after_colon(label, "comment")),
        region(head("output"), (None, KEYWORD), "type"),
        region(head(shaped(Shape.VALUE)), (None, KEYWORD), after_colon("value")),
        with_headings(with_body(shaped(Shape.TEXT), after_colon("text"), "row")),
        with_headings(with_body(lambda spec: spec.body is Place.TEMPLATE, symbols, "statements")),
        with_headings(with_body(shaped(Shape.VERBATIM), symbols), match(r"^\s*(?:#{2,3} +\S|#[<\[]).*")),
        with_body(shaped(Shape.MODULE), symbols, "symbols"),
        with_body(shaped(Shape.NAMES, Shape.VALUES), after_colon("value"), listed),
        with_body(shaped(Shape.VALUE_AND_ENTRIES), after_colon(before_colon, "value"), "entries", listed),
        with_body(shaped(Shape.ENTRIES, Shape.VALUE_OR_ENTRIES), after_colon("value"), "entries", listed),
        region(head(shaped(Shape.BLOCK, Shape.LINE)), (None, KEYWORD), "symbols"),
    ], entries


def rest_of_line():
    return {"patterns": [match("(#.*)", COMMENT)]}


def with_headings(body, heading="heading"):
    """Among rows of text, a Markdown heading or `#<name>` is no comment."""
    return body | {"patterns": uses(heading) + body["patterns"]}


def statements():
    operator = match("(:=|<<|=)", OPERATOR)
    python = {"begin": "^", "while": rf"^(?!\s*{FENCE_END})", "contentName": "meta.embedded.block.python"}
    fence = region(
        rf"^([ \t]*)(=|\[.*\]\s*:?=)?\s*(```){END}(.*)",
        (None, {"patterns": uses("capture", operator)}, BACKTICK, rest_of_line()),
        python | {"patterns": [{"include": "source.python"}]},
        end=rf"^(?:\1|(?!\1)[ \t]*)(?={FENCE_END})(```)(.*)",
        closing=(BACKTICK, rest_of_line()),
    )
    another_statement = rf"^(?=\s*(?:[>=@]|~(?!~)|```|{BINDS}))"
    prompt = region(
        r"^([ \t]*)(>>)(?:\s+#{2,3}(?= +\S))?",
        (None, KEYWORD),
        region(r"\G", (), "text"),
        "comments",
        "row",
        end=rf"{another_statement}|^(?!\1|\s*(?:#(?!#)|$))",
    )
    binding = region(rf"^\s*(?={BINDS})", (), "capture", region("(:=|<<|=)", (OPERATOR,), "text"))
    result = region(r"^\s*(=)", (OPERATOR,), "text")
    return ["comments", with_headings(prompt), "directives", "declarations", fence, result, binding, "row"]


def grammar():
    directive_rules, entries = directives()
    block_comment = {"begin": r"^\s*###\s*$", "end": r"^\s*###\s*$", "name": "comment.block.kedi"}
    rules = {
        "statements": statements(),
        "comments": [block_comment, match(r"^\s*(#.*)", COMMENT)],
        "row": region(r"^\s*(?=\S)", (), "text"),
        "heading": region(rf"^\s*(?:#{{2,3}}(?= +\S)|#(?=[<\[])(?!{BINDS}))", (), "text"),
        "directives": directive_rules,
        "entries": entries,
        **declarations(),
        **inline_forms(),
    }
    repository = {name: {"patterns": uses(*rule)} if isinstance(rule, list) else rule for name, rule in rules.items()}
    whole = {"name": "Kedi", "scopeName": "source.kedi", "fileTypes": ["kedi"], "patterns": uses("statements")}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(rule)}" for name, rule in repository.items())
    return f'{json.dumps(whole)[:-1]}, "repository": {{\n{lines}\n}}}}\n'


if __name__ == "__main__":
    PATH.write_text(grammar(), encoding="utf-8")
