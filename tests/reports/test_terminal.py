"""Reports, errors and progress as a terminal or a pipe gets them."""

import asyncio
import io
import re
import subprocess
import sys

import pytest
from rich.cells import cell_len

import kedi
from kedi.errors import KediError
from kedi_lang.api.terminal import TerminalObserver
from kedi_lang.model.events import Notice, Progress, Report, Waiting
from kedi_lang.model.secrets import remember_secret
from kedi_lang.reports.drawing import show_error
from tests.support.fake_provider import HttpError, made_up
from tests.support.programs import failure, run

HOSTILE = "[red]a[/] :cat: \x1b[2J\x1b]0;t\x07"
SPELLED_OUT = r"[red]a[/] :cat: \x1b[2J\x1b]0;t\x07"
COLOUR, CONTROL = re.compile(r"\x1b\[[0-9;]*m"), re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
MOOD = "@mood(text):\n  >> The mood of <text> is [mood].\n  = <mood>\n"


class Screen(io.StringIO):
    def isatty(self):
        return True

    @property
    def text(self):
        return CONTROL.sub("", self.getvalue()).replace("\r", "\n")


@pytest.fixture
def screen(monkeypatch):
    """Gives a terminal of that width, as standard error. Pytest puts its own there after the fixtures."""

    def opened(columns=120):
        for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.setattr(sys, "stderr", Screen())
        return sys.stderr

    return opened


def test_the_bar_moves_while_the_last_rows_wait_and_says_why(screen, provider):
    terminal, refused = screen(), set()

    async def script(request):
        if "39" in request.prompt and request.prompt not in refused:
            refused.add(request.prompt)
            raise HttpError(429, "slow down", {"Retry-After": "0.8"})
        await asyncio.sleep(0.8 * ("38" in request.prompt))
        return made_up(request)

    provider.script = script
    run(MOOD + "= `mood.map([str(n) for n in range(40)])`")
    assert re.search(r"mood · 38 of 40 rows · \d+ s.* · waiting for a rate limit", terminal.text)
    assert terminal.getvalue().endswith("\r\x1b[2K"), "the bar is left behind"


@pytest.mark.parametrize("columns", [20, 40, 120])
def test_a_bar_with_no_total_fits_and_gives_way_to_a_notice(screen, columns, monkeypatch):
    terminal, observer = screen(columns), TerminalObserver()
    monkeypatch.setattr("kedi_lang.api.terminal._SECONDS_BEFORE_FIRST", 0)
    for event in (Progress("東京.csv", 1200, None, "rows"), Waiting(), Notice("Done.")):
        observer.notify(event)
    assert "1,200" in terminal.text and max(map(cell_len, terminal.text.replace("Done.", "").split("\n"))) <= columns
    assert re.search(r"\x1b\[2KDone\.\n$", terminal.getvalue())


@pytest.mark.parametrize("place", ["terminal", "no colour", "pipe"])
def test_text_stays_text_and_only_a_terminal_gets_colour(screen, monkeypatch, place):
    output = screen(200)
    monkeypatch.setattr("kedi_lang.api.terminal._SECONDS_BEFORE_FIRST", 0)
    if place == "pipe":
        monkeypatch.setattr(Screen, "isatty", lambda _: False)
    elif place == "no colour":
        monkeypatch.setenv("NO_COLOR", "1")
    observer = TerminalObserver()
    observer.notify(Notice(HOSTILE, is_warning=True))
    observer.notify(Report(HOSTILE, (HOSTILE,), [(HOSTILE,)]))
    observer.notify(Report("code", (), [(HOSTILE,)]))
    show_error(KediError(HOSTILE, hint=HOSTILE), file=output)
    for event in (Progress(HOSTILE, 1, 2, "rows", HOSTILE), Waiting()):
        observer.notify(event)
    assert output.text.count(SPELLED_OUT) == (7 if place == "pipe" else 9)
    assert bool(COLOUR.search(output.getvalue())) == (place == "terminal")
    assert place != "pipe" or "\x1b" not in output.getvalue()


@pytest.mark.parametrize("columns", [30, 80, 400])
@pytest.mark.parametrize("word", ["harbour ", "東京の港 "])
def test_carets_stand_under_the_place_at_every_width(screen, columns, word):
    error, terminal = failure(f">> {word * 30}<prot> {word * 30}is [mood]."), screen(columns)
    show_error(error, file=terminal)
    _, source, carets, *_ = terminal.text.split("\n")
    assert cell_len(source) <= columns
    assert cell_len(source[: source.index("prot")]) - carets.index("^") in (0, 1)
    assert carets.count("^") in (4, 6)


def test_a_notebook_marks_a_long_line_in_the_line_itself():
    marked = re.compile(r"\x1b\[1;4m<?prot>?\x1b\[0m")
    short, long = (failure(f">> {'far ' * count}<prot> is [mood].").render(use_color=True) for count in (1, 30))
    assert marked.search(short) and "^^^^" in short
    assert marked.search(long) and "^" not in long


def test_a_key_in_a_line_is_hidden_wherever_the_line_is_cut(screen):
    remember_secret(key := "sk-quayside-0123456789abcdef")
    error = failure(f">> {key} {key} <prot> {key} is [mood].")
    for columns in range(20, 70, 3):
        show_error(error, file=(terminal := screen(columns)))
        assert "prot" in terminal.text and not re.search("quay|cdef", terminal.text)


def test_usage_is_a_table_under_repr(provider):
    run(MOOD + "= <mood(sun)>")
    heading, *rows = repr(kedi.usage()).split("\n")
    assert heading.split()[:2] == ["model", "calls"] and {len(row) for row in rows} == {len(heading)}


def test_start_up_and_a_quick_job_do_not_import_rich(tmp_path):
    script = """if True:
        import sys, kedi, kedi_kernel.kernel, kedi_kernel.notebook, kedi_kernel.commands, kedi_lang.cli.run
        with kedi.interactive() as session:
            assert session.execute("@twice(n: int) -> int:\\n  = `2 * n`\\n= `twice.map([1, 2])`") == [2, 4]
            try:
                session.execute("= <missing>")
            except Exception as error:
                assert "^^^" in str(error)
        assert not {"rich", "tqdm"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], check=True)
