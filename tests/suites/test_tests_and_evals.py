import subprocess
import sys

import pytest

import kedi
from kedi.errors import KediExecutionError
from kedi_lang.model.events import Report
from tests.support.fake_provider import HttpError
from tests.support.kernels import isolated_environment
from tests.support.programs import Watcher, dedented, in_turn, write

CRATES = dedented("""
[size: int] = `6`
@crates(bottles: int) -> int:
  = `-(-bottles // size)`
@test: crates:
  > case: rounds_up:
    `full = crates(6)`
    `assert crates(7) == full + 1`
  > case: wrong:
    `assert crates(0) == 1`
  > case: keeps_no_names:
    `full`
""")


def evaluating(data, metric, more=""):
    return f"@eval: e:\n  > data: row:\n    = `{data}`\n{more}  > metric: m(row):\n    = `{metric}`\n"


def test_the_report_has_a_line_for_each_case_and_skips_top_level_calls(command, provider):
    skipped = ">> Name a [wine].\n[loud] = `wine.upper()`\n@get():\n  = <loud>\n[again] = <get()>\n> show: no\n"
    status, output, _ = command(skipped + CRATES, "--test")
    assert (status, provider.requests) == (1, [])
    assert output.splitlines() == [
        "Tests:",
        "- crates::rounds_up: OK",
        "- crates::wrong: FAIL | AssertionError",
        "- crates::keeps_no_names: FAIL | NameError: name 'full' is not defined",
    ]
    assert command(CRATES + "= plain") == (0, "plain\n", "") and command("= a", "--test")[:2] == (0, "Tests:\n")


def test_a_failed_case_fails_the_fragment_after_its_end_and_shows_both_values(session):
    with Watcher() as watcher, pytest.raises(KediExecutionError, match="left side is 0 and the right side is 1"):
        session.execute(CRATES + "[after] = ran")
    (report,) = watcher.seen(Report)
    assert report.heading == "✗ crates: 1 of 3 cases passed"
    assert [row[1].text for row in report.rows] == ["✓ OK", "✗ FAIL", "✗ FAIL"]
    assert session.execute("= <after>\n" + evaluating("[1]", "row")) == "ran" and kedi.last_eval.scores == [1]


@pytest.mark.parametrize(
    ("data", "metric", "line"),
    [
        ("[(1, {'n': 1}), (2, {'n': 3})]", "row == expected['n']", "0.5000"),
        ("zip('ab', 'ac')", "(row == expected, row)", "0.5000 | a; b"),
        ("{'a': 2}", "expected", "2.0000"),
        ("[(1, None)]", "expected", "0.0000 | error: name 'expected' is not defined"),
        ("[[1, 2]]", "len(row)", "2.0000"),
        ("__import__('pandas').DataFrame({'n': [1, 0]})", "row['n']", "0.5000"),
        ("[]", "1", "0.0000 | no examples"),
        ("[1]", "'good'", "0.0000 | error: the metric gave the str 'good', not a bool, a number or (score, feedback)"),
    ],
)
def test_rows_and_verdicts_of_every_shape(command, data, metric, line):
    assert command(evaluating(data, metric), "--eval")[:2] == (0, f"Evals:\n- e::m: {line}\n")


@pytest.mark.parametrize(
    "source", [evaluating("'text'", "1"), evaluating("1 / 0", "1"), evaluating("[0]", "row", "  > at_least: 0.5\n")]
)
def test_a_bad_dataset_or_a_score_below_the_bar_exits_with_1(command, source):
    status, _, errors = command(source, "--eval")
    assert status == 1 and errors


def test_rows_are_scored_together_and_a_wrong_key_fails_the_run(command, provider):
    source = "@ask(n: int):\n  [r] << <n>\n  = <r>\n" + evaluating("range(8)", "bool(ask(row))")
    provider.latency = 0.2
    assert command(source, "--eval")[1].endswith("1.0000\n") and provider.peak > 1
    provider.script = in_turn(*[HttpError(401, "wrong key")] * 8)
    status, output, errors = command(source, "--eval")
    assert (status, output, "wrong key" in errors) == (1, "", True)


SLOW_PLUGINS = ("nbval", "hypothesispytest", "langsmith_plugin")


def test_pytest_collects_each_case_and_other_projects_import_nothing(tmp_path):
    untouched = "import sys\ndef test_light():\n    assert 'kedi_lang.runtime' not in sys.modules"
    write(tmp_path, {"kedi/test_crates.kedi": CRATES, "plain/test_other.py": untouched})

    def run_pytest(folder):
        command = [sys.executable, "-m", "pytest", "-q", *(f"-pno:{name}" for name in SLOW_PLUGINS), "."]
        environment = isolated_environment(tmp_path)
        return subprocess.run(command, cwd=tmp_path / folder, env=environment, capture_output=True, text=True).stdout

    output = run_pytest("kedi")
    assert "2 failed, 1 passed" in output and "test_crates.kedi::crates::wrong" in output and "left side is 0" in output
    assert "1 passed" in run_pytest("plain")


def test_an_exit_or_a_pytest_failure_fails_only_its_case_or_row(command):
    source = """
        @test: t:
          > case: exits:
            `raise SystemExit(0)`
          > case: expects:
            ```
            import pytest
            with pytest.raises(ValueError):
                pass
            ```
          > case: last:
            `pass`
    """
    status, output, _ = command(source, "--test")
    _, exits, expects, last = output.splitlines()
    assert (status, exits, last) == (1, "- t::exits: FAIL | SystemExit: 0", "- t::last: OK")
    assert expects.startswith("- t::expects: FAIL | Failed: DID NOT RAISE")
    status, output, _ = command(evaluating("[1, 0]", "row or __import__('sys').exit('bye')"), "--eval")
    assert (status, output) == (0, "Evals:\n- e::m: 0.5000 | error: bye\n")
