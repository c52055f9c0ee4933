"""What `kedi map` pays for, and what it leaves on disk."""

import itertools
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import kedi
from kedi_lang.tables.files.workspace import workspace
from tests.support.fake_batches import FakeBatches
from tests.support.fake_provider import KEY, HttpError, sure
from tests.support.file_jobs import PROGRAM, column, write_texts
from tests.support.jobs import paid
from tests.support.similar import by_words

SAY = ("say", "in.csv", "-o", "out.csv")


@pytest.fixture(autouse=True)
def _numbered_answers(provider):
    numbers = itertools.count()
    provider.script = lambda request: f"{request.prompt} {next(numbers)}"


def litter():
    return {*os.listdir(), *os.listdir(Path(os.environ["KEDI_HOME"], "scratch"))} - {"p.kedi", "in.csv", "out.csv"}


def refuse(text, status=400):
    def script(request):
        if request.prompt.startswith(text):
            raise HttpError(status)
        return "fine"

    return script


def test_a_rerun_and_a_map_get_the_same_answers_for_nothing(kedi_map, provider, session):
    texts = ["a", "b", "b"] + ["same"] * 9
    write_texts(*texts)
    assert kedi_map(*SAY, "--limit", "8") == (0, "", "8 rows: 8 new calls, 0 reused. Wrote out.csv.")
    first = column("say")
    assert kedi_map(*SAY) == (0, "", "12 rows: 4 new calls, 8 reused. Wrote out.csv.")
    assert column("say")[:8] == first
    assert session.execute(f"{PROGRAM}= `say`").map(pd.DataFrame({"text": texts})).tolist() == column("say")
    assert len(set(column("say"))) == len(paid(provider)) == 12
    assert kedi_map(*SAY, "--no-resume", "--quiet") == (0, "", "")
    assert len(paid(provider)) == 12
    assert not litter()


def test_rows_borrow_the_answers_of_rows_that_are_gone(kedi_map, provider):
    program = "@joke(id):\n  [told] << A joke\n  = <told>"
    write_texts(*"abcdefgh")
    kedi_map("joke", *SAY[1:], program=program)
    jokes = column("joke")
    Path("in.csv").write_text("id\n" + "".join(f"new{n}\n" for n in range(9)) + "000\n")
    kedi_map("joke", *SAY[1:], program=program)
    assert column("joke")[-1] == jokes[0]
    assert set(jokes) < set(column("joke"))
    assert len(set(column("joke"))) == len(paid(provider)) == 10


def test_a_failed_row_has_its_error_and_is_tried_again(kedi_map, provider):
    write_texts("a", "bad", "")
    provider.script = refuse("bad")
    status, _, said = kedi_map(*SAY, "--errors", "raise")
    assert (status, Path("out.csv").exists()) == (1, False)
    assert "2 of 3 rows failed. The first, row 2" in said
    assert kedi_map(*SAY)[0] == 1
    assert (column("say"), list(map(bool, column("error")))) == (["fine", "", ""], [False, True, True])
    assert paid(provider) == ["a", "bad", "bad"]


@pytest.mark.parametrize("flags", [(), ("--unique",)])
@pytest.mark.parametrize(("status", "message"), [(401, "stopped with 0 of 99"), (400, "first 20 rows failed alike")])
def test_a_job_that_stops_leaves_the_older_output(kedi_map, provider, status, message, flags):
    write_texts(*map(str, range(99)))
    Path("out.csv").write_text("older")
    provider.script = refuse("", status)
    status, _, said = kedi_map(*SAY, "--concurrency", "1", *flags)
    assert (status, Path("out.csv").read_text(), litter()) == (1, "older", set())
    assert message in said
    assert "No output was written" in said
    assert len(provider.requests) <= 20


def test_the_programs_budget_holds_and_its_own_calls_are_not_made(kedi_map, provider):
    write_texts(*"abcde")
    said = kedi_map(*SAY, "--concurrency", "1", program="> budget:\n  request_limit: 2\n>> A [thing].\n= <thing>")[2]
    assert "stopped with 2 of 5 rows done: RunBudgetExceeded" in said
    assert paid(provider) == ["a", "b"]


def test_a_cassette_replays(kedi_map, provider):
    write_texts(*"aaaaaab")
    recorded = kedi_map("say", "in.csv", "--cassette", "c.jsonl")[:2]
    assert kedi_map("say", "in.csv", "--cassette", "c.jsonl", "--cassette-mode", "replay")[:2] == recorded
    assert len(paid(provider)) == 7
    assert "overwrite the cassette" in kedi_map("say", "in.csv", "--cassette", "c.jsonl", "-o", "c.jsonl")[2]


def test_an_estimate_pays_for_its_sample_alone(kedi_map, provider):
    write_texts(*map(str, range(50)))
    status, out, _ = kedi_map(*SAY, "--estimate", "--limit", "40")
    assert (status, len(paid(provider)), Path("out.csv").exists()) == (0, 5, False)
    assert out.startswith("40 rows: about 40 calls")
    assert "35 new calls, 5 reused" in kedi_map(*SAY, "--limit", "40")[2]


@pytest.mark.parametrize(("flags", "calls"), [((), 3), (("--unique",), 2)])
def test_confidence_is_a_column_before_the_error(kedi_map, provider, flags, calls):
    provider.script = lambda request: sure(0.5, odd=True)
    write_texts("a", "a", "b", "")
    kedi_map("odd", *SAY[1:], "--confidence", *flags, program="@odd(text) -> bool:\n  >> <text> [odd: bool]\n  = `odd`")
    assert Path("out.csv").read_text().splitlines()[:2] == ["id,text,odd,confidence,error", "000,a,true,0.5,"]
    assert (column("confidence"), len(paid(provider))) == (["0.5"] * 3 + [""], calls)


def test_a_student_and_batches_fill_a_file(kedi_map, monkeypatch):
    program = "> model: openai-chat:gpt-4o-mini\n@is_card(text) -> bool:\n  >> <text> [card: bool]\n  = `card`"
    write_texts(*(f"{topic} {topic} n{n}" for n in range(150) for topic in ("card", "loan")))
    monkeypatch.setattr("kedi_lang.calls.dispatcher._SHORTEST_PAUSE", 0.005)
    with kedi.context(embedder=by_words), FakeBatches(lambda request: "card card" in request.prompt) as batches:
        for name, value in batches.env.items():
            monkeypatch.setenv(name, value)
        status, _, said = kedi_map("is_card", *SAY[1:], "--agreement", "0.9", "--batch", program=program)
    assert (status, batches.requests, column("is_card")) == (0, [], ["true", "false"] * 150), said
    assert column("source").count("model") == sum(batches.sizes) < 200


def test_an_option_gives_all_rows_an_argument_and_a_misspelt_one_is_refused(kedi_map):
    write_texts("abc")
    assert kedi_map("look", *SAY[1:], "--extra", "10", "--tone", "x", program="[tone] = `args.tone or ''`")[0] == 0
    assert column("size") == ["13"]
    for words, message in [
        (("--extra", "ten"), "--extra must be int"),
        (("--limt", "1"), "Did you mean --limit?"),
        (("other.csv",), "unexpected other.csv"),
        (("--concurrency", "0"), "--concurrency cannot be 0"),
    ]:
        status, _, said = kedi_map("look", "in.csv", *words)
        assert status == 2
        assert message in said
    assert "Did you mean look?" in kedi_map("lok", "in.csv")[2]


def test_a_key_does_not_reach_the_output(kedi_map, provider):
    provider.script = lambda request: f"It is {KEY}"
    write_texts("a")
    kedi_map(*SAY)
    assert column("say") == ["It is [redacted]"]


def test_an_output_that_cannot_be_had_is_refused_before_any_call(kedi_map, provider):
    write_texts("a")
    os.symlink("in.csv", "soft.csv")
    os.link("in.csv", "hard.csv")
    os.mkdir("folder.csv")
    for output in ("in.csv", "folder.csv/../in.csv", "soft.csv", "hard.csv"):
        assert "would overwrite the input" in kedi_map(*SAY[:3], output)[2]
    for output in ("folder.csv", "missing/out.csv"):
        assert f"cannot write {output}" in kedi_map(*SAY[:3], output)[2]
    with workspace(Path("out.csv")):
        assert "another kedi map is writing out.csv" in kedi_map(*SAY)[2]
    assert (provider.requests, column("text", "in.csv")) == ([], ["a"])


def test_an_output_keeps_its_link_and_permissions_and_ignores_a_change_of_the_input(kedi_map, provider):
    write_texts("a", "b")
    Path("real.csv").touch(0o600)
    os.symlink("real.csv", "out.csv")
    provider.script = lambda request: write_texts("changed") or request.prompt
    kedi_map(*SAY)
    assert column("text", "real.csv") == column("say") == ["a", "b"]
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600


def test_without_duckdb_the_error_says_so(kedi_map, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "kedi map needs duckdb" in kedi_map(*SAY)[2]


def test_the_engine_is_shut_in_its_folder(kedi_map):
    write_texts("a")
    with workspace(None) as space:
        settings = "SELECT DISTINCT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
        assert space.engine.execute(settings).fetchall() == [("false",)]
        with pytest.raises(Exception, match="Permission Error"):
            space.engine.execute("FROM read_csv('in.csv')")


KILLED = """
import os, signal, sys
from kedi_lang.cli import main
import duckdb, kedi_lang.adapters.direct, kedi_lang.cli.map, kedi_lang.tables.files.output as output

for owner, name in [(output.Output, "__init__"), (output.Output, "put"), (output.Output, "write"), (os, "replace")]:
    if not (child := os.fork()):
        setattr(owner, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        os._exit(main(sys.argv[1:]))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), open("out.csv").read(), flush=True)
"""


def test_killed_at_any_stage_it_leaves_the_older_output_and_a_rerun_resumes_and_tidies(kedi_map, provider):
    write_texts(*"abcde")
    Path("p.kedi").write_text(PROGRAM)
    Path("out.csv").write_text("older")
    command = [sys.executable, "-c", KILLED, "map", "p.kedi", *SAY, "--concurrency", "1"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "-9 older\n" * 4
    assert litter()
    assert kedi_map(*SAY)[0] == 0
    assert (paid(provider), len(column("say")), litter()) == (list("abcde"), 5, set())


def test_an_interrupt_within_the_engine_is_one():
    with pytest.raises(KeyboardInterrupt), workspace(None) as space:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        space.engine.execute("SELECT sum(hash(range)) FROM range(10_000_000_000)").fetchall()


def test_an_interrupt_writes_nothing_and_keeps_the_answers(kedi_map, provider):
    def script(request):
        if len(provider.requests) == 3:
            os.kill(os.getpid(), signal.SIGINT)
        return "fine"

    write_texts(*map(str, range(200)))
    provider.script = script
    assert kedi_map(*SAY, "--concurrency", "1")[0] == 130
    assert (litter(), Path("out.csv").exists()) == (set(), False)
    assert "0 new calls, 2 reused" in kedi_map(*SAY, "--limit", "2")[2]
