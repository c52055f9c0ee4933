"""A child that is forked from a process which has already called models, as `multiprocessing` does on Linux."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

from tests.support.tiny_llama import write_checkpoint

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")

PRELUDE = '''
import gc, json, multiprocessing, os, sys
import kedi

@kedi.query
def berth_of(ship: str) -> int:
    """kedi
    >> The <ship> lies at berth [berth: int].
    = `berth`
    """

def in_workers(work, items):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map_async(work, items, 1).get(30)

def show(*values):
    print(json.dumps(values), flush=True)
'''


@pytest.fixture
def script(provider, tmp_path):
    provider.script = lambda request: {"berth": len(request.prompt.split()[1])}

    def run(text, adapter="direct"):
        (path := tmp_path / "harbour.py").write_text(PRELUDE + textwrap.dedent(text))
        environment = os.environ | {"KEDI_ADAPTER": adapter}
        done = subprocess.run(
            [sys.executable, "-W", "ignore::DeprecationWarning", path],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=environment,
            timeout=90,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.mark.parametrize("adapter", ["direct", "pydantic"])
def test_workers_answer_count_their_own_calls_and_leave_the_parents_connection_alone(script, provider, adapter):
    text = """
        def work(ship):
            before = kedi.usage().calls
            return berth_of(ship), before

        show(berth_of("Auk"), in_workers(work, ["Gannet"]))
        if os.fork() == 0:
            show(berth_of("Shag"))
            gc.collect()
            sys.exit()
        show(os.wait()[1], berth_of("Guillemot"), kedi.usage().requests)
    """
    assert script(text, adapter) == [[3, [[6, 0]]], [4], [0, 9, 2]]
    assert len(provider.requests) == 4


def test_workers_share_the_answer_store_with_their_parent(script, provider):
    text = """
        def work(ships):
            return berth_of.map(ships)

        show(work(["Auk"]), in_workers(work, [["Auk", "Shag"], ["Auk", "Gannet"]]), work(["Gannet", "Shag"]))
    """
    assert script(text) == [[[3], [[3, 4], [3, 6]], [6, 4]]]
    assert len(provider.requests) == 3


def test_workers_record_in_their_parents_cassette(script, provider):
    text = """
        def work(ship):
            return berth_of(ship)

        kedi.configure(cassette="calls.jsonl")
        show(work("Auk"), in_workers(work, ["Shag", "Gannet"]), work("Eider"))
    """
    assert script(text) == script(text) == [[3, [4, 6], 5]]
    assert len(provider.requests) == 4


def test_a_row_may_fork_workers_while_its_job_runs(script):
    text = '''
        def work(ship):
            return berth_of(ship)

        def escorts_of(ship):
            return in_workers(work, [ship + "s"])

        with kedi.interactive() as session:
            fleet = session.execute("""
        @fleet(ship, escorts_of: Any) -> list[int]:
          >> The <ship> lies at berth [berth: int].
          = `[berth, *escorts_of(ship)]`
        = `fleet`
        """)
            show(fleet.map(["Auk", "Gannet"], escorts_of=escorts_of))
    '''
    assert script(text) == [[[[3, 4], [6, 7]]]]


def test_a_capture_that_was_pending_at_the_fork_is_an_error_in_the_child_alone(script, provider):
    provider.latency = 0.5
    text = '''
        from kedi.errors import KediError

        def work(_):
            try:
                return reader()
            except KediError as error:
                return error.message

        with kedi.interactive() as session:
            reader = session.execute("@reader():\\n  = `berth`\\n= `reader`")
            show(session.execute("""
        `import __main__ as script`
        >> The Tern lies at berth [berth: int].
        [seen] = `script.in_workers(script.work, [0])[0]`
        = `seen, berth`
        """))
    '''
    [[[seen, berth]]] = script(text)
    assert ("a forked process cannot wait" in seen, berth) == (True, 4)


def test_a_child_loads_the_embedded_model_again_and_exits_with_its_own_status(script, tmp_path):
    write_checkpoint(tmp_path / "tiny")
    text = """
        import contextlib, io, signal

        def work(_):
            return session.execute("> settings:\\n  max_tokens: 2\\n[reply] << Ahoy\\n= <reply>")

        session = kedi.interactive(model="local:tiny")
        with contextlib.redirect_stderr(io.StringIO()):
            show(work(0))
        show(*in_workers(work, [0]))
        if os.fork() == 0:
            signal.alarm(30)
            show(work(0))
            sys.exit(3)
        show(os.waitstatus_to_exitcode(os.wait()[1]), work(0))
    """
    [first], [in_worker], [in_child], [status, last] = script(text)
    assert (in_worker, in_child, status, last) == (first, first, 3, first)


def test_a_child_does_not_wait_for_a_turn_that_its_parent_has_under_way(script, provider):
    provider.latency = 0.5
    text = '''
        def work(ship):
            return ask(ship)

        with kedi.interactive() as session:
            ask = session.execute("""
        > history: enabled
        @ask(ship) -> int:
          >> The <ship> lies at berth [berth: int].
          = `berth`
        = `ask`
        """)
            show(session.execute("""
        `import __main__ as script`
        >> The Tern lies at berth [berth: int].
        [seen] = `script.in_workers(script.work, ["Auk"])[0]`
        = `seen, berth`
        """))
    '''
    assert script(text) == [[[3, 4]]]
