import io
import shlex
from pathlib import Path

import pytest

import kedi
from kedi_lang.cli import main
from tests.support.fake_provider import KEY
from tests.support.kernels import Kernel


@pytest.fixture
def repl(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(text, *flags, status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert main(["--idle", *flags]) == status
        return capsys.readouterr()

    return run


def resuming(printed):
    return shlex.split(printed.out.rpartition("To resume: ")[2])[2:]


def test_the_printed_command_resumes_and_goes_on_saving(repl, provider):
    flags = resuming(repl("[n: int] = `1`", "--record", "--adapter-model", "openai:chosen"))
    assert resuming(repl("[n] := `n + 1`", *flags)) == flags
    assert repl("n\n[reply] << Hello", *flags).out.startswith("2\n")
    assert [request.body["model"] for request in provider.requests] == ["chosen"]


def test_dump_is_all_or_nothing_but_leaving_keeps_what_it_can(repl):
    printed = repl("`n, f = 1, lambda: 2`\n:dump a.json", "--record", status=1)
    assert "SessionDumpError" in printed.err and "Not kept: f: it is or holds a lambda." in printed.err
    assert not Path("a.json").exists() and repl("n", *resuming(printed)).out.startswith("1\n")


def test_loading_says_what_the_file_lacks(repl, caplog):
    flags = resuming(repl("> hooks:\n    pre_tool_use: `lambda event: None`\n", "--record", status=1))
    kedi.load_session(flags[1]).close()
    assert "the directive for hooks: it is or holds a lambda" in caplog.text
    assert "Not in the file: the directive for hooks" in repl("", *flags).err


def test_a_save_that_was_never_loaded_is_backed_up(repl):
    Path("a.json").write_bytes(earlier := Path(__file__).with_name("version_1.json").read_bytes() + b"\n")
    repl("[n] = 1\n:dump a.json\n[n] = 2\n:dump a.json")
    assert Path("a.json.bak").read_bytes() == earlier
    repl("", "--load", "a.json")
    assert Path("a.json.bak").read_bytes() == earlier


def test_the_python_format_needs_trust(repl):
    flags = resuming(repl("`f = lambda: 2`\n:dump a b.json", "--snapshot-format", "python"))
    assert "add --trust-snapshot" in repl("", "--load", "a b.json", status=1).err
    assert repl(":show f()", *flags).out.startswith("2\n")


@pytest.mark.parametrize("flag", ["--record", "--load=a", "--snapshot-format=python", "--trust-snapshot"])
def test_the_flags_need_idle(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["-c", "= a", flag])
    assert "goes with --idle" in capsys.readouterr().err


SETUP = """\
import os, threading, kedi
kedi.configure(model="openai:configured", budget=kedi.RunBudget(request_limit=3))
key, lock = os.environ["OPENAI_API_KEY"], threading.Lock()
def tidy(text):
    return text.strip()
def guarded():
    return lock
@kedi.query
def asked(text: str) -> str:
    '''kedi
    [reply] << <triage(<text>)>
    = <reply>
    '''
"""


def test_a_session_goes_from_the_kedi_kernel_to_a_python_notebook(provider, tmp_path):
    with Kernel("kedi", tmp_path, **provider.env) as kernel:
        kernel.python(SETUP)
        kernel.kedi("> system: Be brief.\n@triage(text):\n  >> <tidy(<text>)> is for [team].\n  = <team>")
        teams = kernel.python("teams = triage.map([' a', 'b ']); teams").result
        said = " ".join(kernel.run("%kedi save").displays[0]["text/plain"].split())
        kernel.run("%kedi save pickled.json --format python")
    assert said.startswith("Saved 2 procedures, 2 functions, 1 value, 3 imports and 3 settings in kedi-session.json.")
    assert "key it holds a key lock it is or holds an object of class lock; needed by guarded" in said
    assert KEY not in (tmp_path / "kedi-session.json").read_text()

    with Kernel("python3", tmp_path, **provider.env) as kernel:
        kernel.run("%load_ext kedi")
        assert "nothing is defined" in kernel.run("%kedi save").error
        kernel.python("teams = []")
        kernel.python("count = len(teams)")
        assert "needed by guarded" in kernel.run("%kedi load").displays[0]["text/plain"]
        assert (kernel.python("teams").result, len(provider.requests)) == (teams, 2)
        assert "1 cell is stale" in kernel.run("%kedi stale").displays[0]["text/plain"]
        kernel.python("triage(' c ')")
        assert "request_limit is 3" in kernel.python("triage('d')").error
        kernel.run("%kedi export triage.kedi")
    last = provider.requests[-1]
    assert (last.body["model"], last.system.startswith("Be brief.")) == ("configured", True)
    assert "def tidy" in (exported := (tmp_path / "triage.kedi").read_text()) and "> system: Be brief." in exported

    for name in ("kedi-session.json", "pickled.json"):
        with kedi.load_session(tmp_path / name, trusted=True, budget=kedi.RunBudget(request_limit=9)) as loaded:
            loaded.execute("`asked(' d ')`")
        last = provider.requests[-1]
        assert (last.body["model"], last.system) == ("configured", "Be brief.")
