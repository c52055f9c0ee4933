"""Kills, other processes, full disks and files that cannot be used."""

import itertools
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from kedi.errors import StoreError
from kedi_lang.model.identity import call_id
from kedi_lang.store import database
from kedi_lang.store.lines import encode
from kedi_lang.tables.keys import RowKeys
from tests.calls.test_cassettes import files_limited_to
from tests.support.jobs import SAY, paid
from tests.support.sizes import figure, sized


def query(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def write_journal(home, rows):
    """As the first release would have, for `[said] << <row>`."""
    lines = []
    for key, row in zip(RowKeys(zip(rows)), rows, strict=False):
        request = {"backend": "direct", "model": "openai-chat:fake", "kind": "raw", "prompt": str(row)}
        lines.append(
            {"id": call_id(request, key, 0), "row": key, "sample": 0, "request": request, "reply": f"old{row}"}
        )
    (home / "journals").mkdir(parents=True)
    (home / "journals" / "say.jsonl").write_bytes(b"".join(map(encode, lines)))
    return home / "journals" / "say.jsonl"


def test_kills_lose_no_answer_that_a_row_had(provider, tmp_path):
    numbers, chance, killed_unmigrated = itertools.count(), random.Random(13), 0
    rounds = sized(quick=2, full=10)
    provider.script, provider.latency = lambda request: f"new{next(numbers)}", 0.01
    command = [sys.executable, "-m", "tests.support.killed_jobs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jobs:

        def run(rows, moment, amount):
            print(home, rows, moment, amount, file=jobs.stdin, flush=True)
            while (words := jobs.stdout.readline().split())[0] != "ended":
                assert received.setdefault(int(words[0]), words[1]) == words[1]
            return int(words[1])

        for round_number in range(rounds):
            home, received = tmp_path / str(round_number), {row: f"old{row}" for row in range(20)}
            journal = write_journal(home, range(20))
            moments = [("statement", count) for count in sorted(chance.sample(range(24), 3))]
            # On a busy machine, the timed kills may all come before the first answer.
            moments += [("answers", chance.randrange(45, 90))]
            for moment in moments + [("seconds", chance.uniform(0.01, 0.35)) for _ in range(6)]:
                assert run(5000, *moment) == -signal.SIGKILL
                killed_unmigrated += journal.exists()
                assert query(home / "answers.db", "PRAGMA integrity_check") == [("ok",)]
            assert run(max(received) + 1, "never", 0) == 0 and not journal.exists()
    assert killed_unmigrated >= rounds and next(numbers) > 20 * rounds
    figure(f"{10 * rounds} kills of a job, {killed_unmigrated} before its journal was taken in: no answer lost")


def test_four_processes_fill_one_new_store_at_once(mapped, provider, store):
    provider.latency = 0.02
    source = SAY.replace("= `say`", "= `say.map([f'{args.who}{n}' for n in range(300)], concurrency=16)`")
    command = [sys.executable, "-m", "kedi", "-c", source, "--who"]
    processes = [subprocess.Popen([*command, who], stdout=subprocess.PIPE, text=True) for who in "abcd"]
    shown = [process.communicate()[0] for process in processes]
    assert shown == [f"{mapped([f'{who}{n}' for n in range(300)])}\n" for who in "abcd"]
    assert len(provider.requests) == 1200 and query(store, "PRAGMA integrity_check") == [("ok",)]


def ruin_a_page(store):
    with store.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * (store.stat().st_size - 4096))


def make_foreign(store):
    store.unlink()
    query(store, "CREATE TABLE mine (x)")


FAULTS = {
    "is damaged (file is not a database)": lambda store: store.write_text("my notes\n" * 100),
    "is damaged (database disk image is malformed)": ruin_a_page,
    "has version 99": lambda store: query(store, "PRAGMA user_version = 99"),
    "is some other file": make_foreign,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_store_that_cannot_be_used_is_named_and_left_alone_before_any_call(mapped, provider, store, fault):
    mapped(["a"])
    FAULTS[fault](store)
    before = store.read_bytes()
    with pytest.raises(StoreError, match="KEDI_STORE") as caught:
        mapped(["a", "b"], errors="keep")
    assert fault in caught.value.message and store.read_bytes() == before and paid(provider) == ["a"]


def test_a_locked_store_is_waited_for_once(mapped, store, monkeypatch):
    mapped(["a"])
    waits, connect = [], sqlite3.connect
    monkeypatch.setattr(database, "_SECONDS_TO_WAIT", 0.01)
    with closing(connect(store, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        monkeypatch.setattr(sqlite3, "connect", lambda *given, **named: waits.append(1) or connect(*given, **named))
        with pytest.raises(StoreError, match="Wait for the process that holds it"):
            mapped(list("abc"))
    assert len(waits) == 1


def test_a_home_that_cannot_be_written_fails_before_any_call(mapped, session, provider, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KEDI_HOME", str(tmp_path / "file" / "home"))
    with pytest.raises(StoreError, match=r"cannot be written.*KEDI_STORE"):
        mapped(["a"])
    assert paid(provider) == []
    assert session.execute("@same(text):\n  = <text>\n= `same.map(['no call'])`") == ["no call"]


@pytest.mark.parametrize("moves", [False, True])
def test_a_full_disk_stops_the_job_and_keeps_the_answers_in_hand(mapped, provider, store, monkeypatch, tmp_path, moves):
    rows = [f"{n} {'long ' * 200}" for n in range(300)]
    mapped(["a"])
    paid(provider)
    with files_limited_to(store.stat().st_size + 8192), pytest.raises(StoreError, match="KEDI_STORE") as caught:
        mapped(rows)
    in_hand = [answer for answer in caught.value.partial if answer]
    assert 0 < len(in_hand) == len(provider.requests) < len(rows) and "in hand" in caught.value.hint
    if moves:
        monkeypatch.setenv("KEDI_STORE", str(shutil.copy(store, tmp_path / "roomy.db")))
    assert set(in_hand) < set(mapped(rows)) and paid(provider) == sorted(rows)
    assert query(store, "PRAGMA integrity_check") == [("ok",)]


def test_a_migration_that_fails_changes_nothing_and_one_that_works_keeps_the_answers(mapped, store, monkeypatch):
    first, released, step = mapped(["a"]), database.MIGRATIONS, "ALTER TABLE answers ADD COLUMN note TEXT"
    monkeypatch.setattr(database, "MIGRATIONS", (*released, (step, "no such statement")))
    with pytest.raises(StoreError):
        mapped(["a"])
    assert query(store, "PRAGMA user_version") == [(len(released),)]
    monkeypatch.setattr(database, "MIGRATIONS", (*released, (step,)))
    assert mapped(["a"]) == first and query(store, "PRAGMA user_version") == [(len(released) + 1,)]


def test_a_journals_answers_go_to_the_first_server_that_uses_them(mapped, store, monkeypatch, provider):
    write_journal(store.parent, ["a"])
    assert mapped(["a"]) == mapped(["a"]) == ["olda"]
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url.replace("/v1", "/other/v1"))
    assert mapped(["a"]) == ["a #0"]


def test_a_damaged_journal_gives_its_other_answers_and_is_kept(mapped, store, caplog):
    journal = write_journal(store.parent, ["a"])
    journal.write_bytes(damaged := b"<<<<<<< HEAD\n" + journal.read_bytes())
    journal.with_name("folder.jsonl").mkdir()
    assert mapped(["a"]) == ["olda"] and "Line 1 of the journal" in caplog.text
    assert "folder.jsonl cannot be read" in caplog.text
    assert journal.with_suffix(".damaged").read_bytes() == damaged


def test_a_version_1_store_and_its_pending_log_open_whole(session, store, monkeypatch):
    for file in Path(__file__).with_name("version_1").iterdir():
        shutil.copy(file, store.parent)
    say = session.execute("> model: openai:gpt-4o-mini\n" + SAY)
    assert say.map(["a", "b", "a", "pending"]) == ["a #0", "b #1", "a #2", "pending #3"]
