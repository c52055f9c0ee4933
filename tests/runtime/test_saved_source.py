"""One program as people save and paste it."""

import textwrap
import unicodedata

import pytest

import kedi
from kedi.errors import KediParseError
from kedi_lang.syntax.source_files import read_source

CLEAN = """\
~Straße(名前, länge: int)

@grüße(café, times: int = `2`) -> str:
  [s: Straße] = ```
  if times:
    return Straße(名前=café, länge=times)
  ```
  > if: `s.länge > 1`:
    = Привет, <`s.名前`>! \\
      مرحبا
  = never

= <grüße(Zoë)>
"""
RESULT = "Привет, Zoë! مرحبا"
NBSP = "\N{NO-BREAK SPACE}"


def with_margins(text, unit):
    lines = ((line.lstrip(" "), len(line) - len(line.lstrip(" "))) for line in text.split("\n"))
    return "\n".join(unit * (margin // 2) + line for line, margin in lines)


SAME = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "trailing blanks": CLEAN.replace("\n", " \t\n") + "\n\n",
    "tabs": with_margins(CLEAN, "\t"),
    "indented as a whole": textwrap.indent(CLEAN, "    "),
    "indented by a tab": textwrap.indent(with_margins(CLEAN, "\t"), "\t"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "no-break spaces between words of syntax": CLEAN.replace("] = ", f"]{NBSP}={NBSP}").replace("> if", f">{NBSP}if"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_cell_gives_the_clean_result(session, name):
    assert unicodedata.normalize("NFC", session.execute(SAME[name])) == RESULT


@pytest.mark.parametrize("name", [name for name in SAME if not name.startswith("indented")])
def test_a_file_gives_the_clean_result(tmp_path, name):
    (tmp_path / "main.kedi").write_bytes(SAME[name].encode())

    @kedi.bind(file=tmp_path / "main.kedi")
    def main(): ...

    assert unicodedata.normalize("NFC", main()) == RESULT


def test_no_break_spaces_indent_kedi_as_spaces_do(session):
    assert session.execute(with_margins("@f():\n  > if: `True`:\n    = a\n= <f()>", NBSP * 2)) == "a"


@pytest.mark.parametrize("text", [with_margins(CLEAN, NBSP * 2), CLEAN.replace(" > 1", f"{NBSP}> 1")])
def test_a_no_break_space_in_python_is_named(session, text):
    with pytest.raises(KediParseError, match=r"U\+00A0"):
        session.execute(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_as_such(tmp_path, encoding):
    (tmp_path / "main.kedi").write_text("= café", encoding=encoding)
    with pytest.raises(kedi.errors.KediError, match="not UTF-8"):
        read_source(tmp_path / "main.kedi")
