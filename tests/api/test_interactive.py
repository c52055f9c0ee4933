import subprocess
import sys
import threading

import pytest

import kedi
from kedi.errors import KediExecutionError, KediNameError, KediParseError, KediTypeExecutionError


def test_fragments_share_one_top_level(session):
    assert session.execute("[n: int] = `2`\n~Buoy(name)\n@double(k: int) -> int:\n  = `k * n`") is None
    assert session.execute("= `double(4), Buoy('a').name`") == (8, "a")


def test_top_level_python_keeps_its_names_and_respects_types(session):
    session.execute("[n: int] = `1`\n`import math`\n```\nday = date(2030, 1, 2)\nn += 1\n```")
    with pytest.raises(KediTypeExecutionError):
        session.execute("`n = 'two'`")
    assert session.execute("= `math.floor(2.5), day.year, n, 'date' in globals()`") == (2, 2030, 2, False)


def test_a_procedure_rebinds_a_top_level_name_only_through_global(session):
    session.execute("`df = total = 0`\n@f():\n  `df = 1`\n  ```\n  global total\n  df, total = 2, 3\n  ```")
    assert session.execute("`f()`\n= `df, total`") == (0, 3)


def test_an_instance_survives_the_same_definition_of_its_type(session):
    session.execute("~Buoy(name)\n[old] = `Buoy('a')`")
    assert session.execute("~Buoy(name)\n[b: list[Buoy]] = `[old]`\n= `b == [Buoy('a')]`") is True
    with pytest.raises(KediTypeExecutionError):
        session.execute("~Buoy(name, depth: int)\n[b: Buoy] = `old`")


def test_a_parse_error_runs_nothing_and_a_later_failure_keeps_what_ran(session, provider):
    provider.script = lambda request: {"good": "kept"} if "Good" in request.messages[0]["content"] else {}
    with pytest.raises(KediParseError, match="<interactive:1>"):
        session.execute("[a] = ran\n> nonsense: x")
    with pytest.raises(KediNameError):
        session.execute("= <a>")
    with pytest.raises(KediExecutionError):
        session.execute("[bad] = old\n>> Good [good].\n>> Spoiled [bad].\n>> Spoiled [good].")
    assert session.execute("= <good> <bad>") == "kept old"


def test_directives_last_from_fragment_to_fragment(session, provider):
    session.execute("> system: Be brief.")
    session.execute("[r] << hello")
    assert provider.requests[0].system == "Be brief."


def test_a_budget_starts_afresh_in_each_fragment_and_a_new_one_replaces_it(session, provider):
    two_calls = "[a] << one\n[b] << two"
    session.execute("> budget:\n  request_limit: 1\n[a] << one")
    session.execute("[a] << one")
    with pytest.raises(kedi.RunBudgetExceeded):
        session.execute(two_calls)
    session.execute("> budget:\n  request_limit: 2\n" + two_calls)
    assert len(provider.requests) == 5


def test_a_session_keeps_the_configuration_of_its_creation(provider):
    with kedi.context(model="openai-chat:then"):
        session = kedi.interactive(env={"unit": "kg"})
    with session, kedi.context(model="openai-chat:now"):
        session.execute("[r] << <unit>")
    assert (provider.requests[0].body["model"], provider.requests[0].prompt) == ("then", "kg")


def test_misuse_of_a_session_is_refused(provider):
    before = set(threading.enumerate())
    session = kedi.interactive(env={"again": lambda: session.execute("= a"), "close": lambda: session.close()})
    session.execute("[r] << hello", source_name="first")
    for source, name in [("`again()`", None), ("`close()`", None), ("= a", "first"), ("> export: *", None)]:
        with pytest.raises(kedi.errors.KediError):
            session.execute(source, source_name=name)
    session.close()
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        session.execute("= a")
    assert {thread for thread in threading.enumerate() if "kedi" in thread.name} <= before


def test_an_exit_handler_registered_after_the_import_finds_its_session_open():
    script = (
        "import atexit, kedi\natexit.register(lambda: print(session.execute('= late')))\nsession = kedi.interactive()"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "late\n"
