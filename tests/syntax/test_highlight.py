import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygments.token import Comment, Error, Keyword, Name, Operator, String, Text

from kedi_lang.syntax.highlight import KediLexer
from tests.support.syntax import EVERYTHING


@pytest.mark.parametrize(
    "token",
    [
        (Comment.Single, "# as painted"),
        (Comment.Multiline, "###\n  Finds a berth.\n  ###"),
        (Keyword.Namespace, "import"),
        (Keyword, "return"),
        (Keyword, "> settings"),
        (Keyword, ">>"),
        (Keyword.Type, "float"),
        (Name.Class, "Berth"),
        (Name.Function, "moor"),
        (Name.Function, "lookup"),
        (Name.Variable, "scene"),
        (Name.Builtin, "range"),
        (Operator, ":="),
        (String, '"north"'),
        (Text, "harbour"),
    ],
    ids=str,
)
def test_tokens(token):
    assert token in list(KediLexer().get_tokens(EVERYTHING))


def test_hashes_in_prose_are_not_comments():
    assert [text for kind, text in KediLexer().get_tokens("= F# bar #12 # c") if kind in Comment] == ["# c"]


def test_valid_source_has_no_error_tokens():
    assert [text for kind, text in KediLexer().get_tokens(EVERYTHING) if kind is Error] == []


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'\n \\`<>[]()#=:,@~"a', "```", "###", "> if"]), max_size=30).map("".join))
def test_no_character_is_lost(text):
    assert "".join(value for _, _, value in KediLexer().get_tokens_unprocessed(text + "\n")) == text + "\n"
