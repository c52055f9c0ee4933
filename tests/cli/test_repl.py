import io
import os
import stat
import sys

import pexpect
import pytest

from kedi_lang.cli import main


@pytest.fixture
def piped(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode(errors="surrogateescape"))))
        assert main(["--idle", *options]) == 0
        return capsys.readouterr()

    return run


def test_fragments_share_one_scope(piped):
    lines = ["\ufeff[n: int] = `4`", "@twice(x: int) -> int:", "  = `x * 2`", "", ":show twice(n)", ":show <n>!", "n"]
    assert piped("\r\n".join([*lines, "> if: `n > 1`:", "  > show: last"])) == ("8\n4!\n4\nlast\n", "")


def test_an_error_names_its_fragment_and_the_session_goes_on(piped):
    out, err = piped("[n] = one\n= <m>\n> modle: a\n:shwo n\n:show\n= <n>\n:exit\n= never")
    assert out == "one\n"
    for words in ('"<interactive:2>", line 1', '"<interactive:3>", line 1', "no command :shwo", "needs an expression"):
        assert words in err


def test_a_byte_that_is_not_utf_8_fails_only_its_fragment(piped):
    out, err = piped("= caf\udce9\n= café")
    assert out == "café\n"
    assert "not UTF-8" in err


def test_multiline_makes_one_fragment(piped):
    out, err = piped(":multiline\n> show: early\n> modle: a\n\nhelp")
    assert "line 2" in err
    assert "early" not in out
    assert ":multiline" in out


def test_captures_are_shown_and_control_characters_are_not_obeyed(piped, provider):
    out, _ = piped(">> The port is\ncalled [port].\n\n= `'\\x1b[2J'`")
    assert len(provider.requests) == 1
    assert out.startswith("port = '")
    assert out.endswith("\\x1b[2J\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_prompts_completion_history_and_interrupts(tmp_path):
    history = tmp_path / "history"
    variables = {
        "KEDI_HISTORY": str(history),
        "TERM": "xterm",
        "PROMPT_TOOLKIT_NO_CPR": "1",
        "A_KEY": "sk-not-a-real-one",
    }
    command = ["-m", "kedi", "--idle"]
    with pexpect.spawn(sys.executable, command, env=os.environ | variables, cwd=tmp_path, encoding="utf-8") as child:

        def types(keys, shown):
            child.send(keys)
            child.expect_exact(shown, timeout=60)

        types("", "+++")
        types("@triple(x: int) -> int:\r", "...")
        types("= `x * 3`\r\r", "+++")
        types(":show tri\t", "ple")
        types("(41)\r", "123")
        types("> if: `False`: # never\r> show: no\r> else:\r> show: `7 * 111`\r\r", "777")
        types(":multiline\r[a] = `300`\r= `a + 21`\x1b\r", "321")
        types("= `'sk-not-a-real-one'`\r", "[redacted]")
        types("`import time; print(6 * 111); time.sleep(60)`\r", "666")
        types("\x03", "Interrupted.")
        types("= `a + 45`\r", "345")
        types("", "+++")
        child.sendeof()
        child.expect(pexpect.EOF)
    assert child.exitstatus == 0
    assert "+@triple(x: int) -> int:\n+  = `x * 3`" in history.read_text()
    assert "sk-not" not in history.read_text()
    assert stat.S_IMODE(history.stat().st_mode) == 0o600


def test_every_command_that_the_help_lists_is_completed(piped):
    from prompt_toolkit.completion import CompleteEvent
    from prompt_toolkit.document import Document

    from kedi_lang.cli.line_editor import _Completer

    listed = {line.split()[0] for line in piped("help").out.splitlines() if line.startswith(":")}
    offered = {one.text.strip() for one in _Completer(None).get_completions(Document(":"), CompleteEvent())}
    assert offered == listed | {":help"}


def test_quiet_hides_reports_at_the_prompt_too(piped):
    text = "@f():\n  = a\n\n@test: f:\n  > case: one:\n    `assert f()`\n\n= done"
    assert "1 of 1 cases passed" in piped(text).err
    assert piped(text, "--quiet") == ("done\n", "")


def test_pythons_way_out_works_too(piped):
    assert piped("= a\nexit()\n= never") == ("a\n", "")


def test_a_question_mark_describes_a_name_and_pays_for_nothing(piped, provider):
    out, err = piped("~Pet(name, age: int = `1`)\nPet?\n[n] = `3`\nn?")
    assert out.startswith("Fields of Pet:\n  name: str\n  age: int = 1\n\nSource (")
    assert "~Pet(name, age: int = `1`)\nType: int\n" in out
    assert (err, provider.requests) == ("", [])
