"""Compares the Lab extension's tree with the parser's tokens, which the Pygments lexer hands on as colours."""

from itertools import groupby
from unittest.mock import patch

from pygments.token import Comment, Keyword, Name, Number, Operator, Other, Punctuation, String, Text

from kedi_lang.syntax import highlight
from kedi_lang.syntax.interactive import ipython_lines

# The nodes that may stand for a token. Lab says more of some: a `PLAIN` value may be a number, a label or a string.
_NODES_FOR = {
    Other: {"Python", "FencedPython"},
    Comment.Single: {"Comment"},
    Comment.Multiline: {"Comment"},
    Keyword: {"Keyword"},
    Keyword.Declaration: {"Keyword"},
    Keyword.Constant: {"Keyword"},
    Keyword.Type: {"Type"},
    Operator: {"Operator", "Keyword"},
    Punctuation: {"Plain", "Substitution"},
    Name: {"Key", "String", "Number", "Definition"},
    Name.Function: {"Definition", "Substitution"},
    Name.Class: {"Definition"},
    Name.Variable: {"Definition", "Substitution", "Plain"},
    String: {"String"},
    String.Backtick: {"Backticks"},
    String.Escape: {"Escape"},
    Number: {"Number"},
    Text: {"Plain", "Heading"},
}


class _AnyPython:
    def get_tokens_unprocessed(self, code):
        yield 0, Other, code


def lab_nodes(page, texts):
    """For each character of each text, the innermost of Kedi's nodes, from the parser of the editor in front."""
    return page.evaluate(
        """texts => {
            const { state } = jupyterapp.shell.currentWidget.content.editor;
            const { parser } = state.values.find((value) => value?.context?.parser).context;
            return texts.map((text) => {
                const names = Array(text.length).fill("Plain");
                const enter = ({ type, from, to }) => {
                    const isPython = type.name === "Script" || type.name.includes("Python");
                    names.fill(isPython ? "Python" : type.name, from, to);
                    return !isPython;
                };
                parser.parse(text).iterate({ enter });
                let offset = 0;
                return Array.from(text, (character) => names[(offset += character.length) - 1]);
            });
        }""",
        texts,
    )


def disagreements(text, nodes):
    with patch.object(highlight, "_PYTHON", _AnyPython()):
        colours = [colour for _, colour, value in highlight.KediLexer().get_tokens_unprocessed(text) for _ in value]
    places = [number for number, line in enumerate(text.split("\n"), 1) for _ in f"{line}\n"]
    ipythons = ipython_lines(text)
    characters = zip(text, colours, nodes, places[:-1], strict=True)
    for (colour, node, line), run in groupby(characters, key=lambda one: one[1:]):
        piece = "".join(one[0] for one in run).strip()
        if piece and line not in ipythons and node not in _NODES_FOR[colour]:
            yield f"line {line}: {piece!r} is {colour} but drawn as {node}"
