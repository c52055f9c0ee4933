"""What the user is asked when a tool has no policy, and what comes of the answer."""

import os
import re
import subprocess
import sys
import threading

import pytest

from kedi_lang.runtime.cell import Cell
from tests.support.fake_provider import KEY
from tests.support.programs import Watcher, calling

ROWS = [f"shelf-{number}" for number in range(16)]
RESTOCK = """\
@order(part):
  `ordered.append(part)`
  = done
> use: order
@restock(shelf):
  [said] << <shelf>
  = <said>
"""


@pytest.fixture
def restock(provider, session):
    provider.script = lambda asked: calling(("order", {"part": asked.prompt}))(asked)
    session.execute(f"[ordered] = `[]`\n{RESTOCK}")
    procedure = session.execute("= `restock`")
    return procedure, session.execute("= `ordered`")


def test_always_is_asked_once_for_a_whole_table(restock, provider):
    procedure, ordered = restock

    class Slow(Watcher):
        def ask(self, question):
            # By now every row waits with a question of its own.
            while len(provider.requests) < len(ROWS):
                threading.Event().wait(0.01)
            threading.Event().wait(0.2)
            return super().ask(question)

    with Slow(replies=["always"] * 16) as watcher:
        procedure.map(ROWS, concurrency=16)
    assert (len(watcher.questions), sorted(ordered)) == (1, sorted(ROWS))


def test_each_question_names_its_row(restock):
    with Watcher(replies="yyyy") as watcher:
        restock[0].map(ROWS[:4])
    assert sorted(re.search(r'shelf-(\d)"} for row (\d)\?', one).groups() for one in watcher.questions) == [
        (digit, digit) for digit in "0123"
    ]


def test_a_row_within_a_row_names_both(restock, session):
    session.execute("@aisle(name) -> list[str]:\n  = `restock.map([name + '0', name + '1'])`")
    with Watcher(replies="yyyy") as watcher:
        session.execute("= `aisle.map(['a', 'b'])`")
    assert sum('"b0"} for row 1, inner row 0?' in one for one in watcher.questions) == 1


@pytest.mark.parametrize(
    ("part", "shown"),
    [
        ("café 猫 🙂", "café 猫 🙂"),
        ("a\x1b[2K\n\x7f\x9bb", r"a\u001b[2K\n\u007f\u009bb"),
        ("a\u202eb\u200b\u2028\u3164\U000e0101", r"a\u202eb\u200b\u2028\u3164\udb40\udd01"),
        (KEY, "[redacted]"),
    ],
)
def test_letters_show_as_they_are_and_nothing_hides(restock, provider, part, shown):
    provider.script = calling(("order", {"part": part}))
    with Watcher(replies="n") as watcher:
        restock[0]("a")
    assert watcher.questions[0].startswith(f'Allow the mutating tool "order": {{"part": "{shown}"}}? ')


@pytest.mark.parametrize(
    ("replies", "runs"), [(["ok", "", "yn", " YES "], True), (["sure", "n"], False), (["ok"] * 5, False)]
)
def test_an_unclear_answer_is_asked_again(restock, replies, runs):
    procedure, ordered = restock
    with Watcher(replies=replies) as watcher:
        procedure("a")
    first, *others = watcher.questions
    assert (others, ordered) == ([f"Please answer y, n or a. {first}"] * (len(replies) - 1), ["a"] * runs)


def test_an_interrupt_ends_the_questions_that_wait_and_not_later_ones():
    def interrupted(ask):
        raise KeyboardInterrupt

    with Cell(watcher := Watcher(replies="y")) as cell:
        waiting = [cell.converse(interrupted), cell.converse(lambda ask: ask("Second?"))]
        with pytest.raises(KeyboardInterrupt):
            cell.serve()
        later = cell.converse(lambda ask: ask("Third?"))
        cell.serve()
    assert ([one.result(0) for one in (*waiting, later)], watcher.questions) == ([None, None, "y"], ["Third?"])
    assert cell.converse(lambda ask: ask("Fourth?")).result(0) is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_what_was_typed_ahead_on_a_terminal_approves_nothing(provider):
    provider.script = calling(("order", {"part": "hinge"}))
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    program = "@order(part):\n  = Ordered\n> use: order\n[said] << Go.\n= <said>"
    command = [sys.executable, "-m", "kedi", "-c", program, "--adapter", "pydantic"]
    with subprocess.Popen(command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, text=True) as process:
        os.close(terminal)
        screen = b""
        while b"[a]lways" not in screen:
            screen += os.read(keyboard, 1000)
        os.write(keyboard, b"n\n")
        assert "the user said no" in process.stdout.read()
    os.close(keyboard)
