import pytest

from kedi_lang.suites import trials
from tests.support.programs import dedented, in_turn

PROGRAM = dedented("""
```
PER_CRATE = 6
```
~Load(crates: int)
@load(bottles: int) -> Load:
  > auto:
    Enough crates for the <bottles>.
= <load(`13`)>
""")
TESTS = "```python\nfrom solution import load\ndef test_rounds_up():\n    assert load(7) == Load(2)\n```"
RIGHT, WRONG = "```python\nreturn Load(-(-bottles // PER_CRATE))\n```", "return Load(0)"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "main.cache.kedi"


def test_code_is_generated_once_shown_cached_and_tested(command, provider, cache, caplog):
    provider.script = in_turn(TESTS, RIGHT)
    status, output, errors = command(PROGRAM)
    assert (status, output, "bottles // PER_CRATE" in errors) == (0, "crates=3\n", True)
    assert all(text in provider.requests[0].prompt for text in ("PER_CRATE = 6", "class Load", "for the <bottles>."))
    assert cache.read_text().startswith("# kedi:auto begin load\n")
    assert command(PROGRAM, "--test")[:2] == (0, "Tests:\n- load::rounds_up: OK\n")
    assert command(PROGRAM.replace("Enough", "Just enough"))[1] == "crates=3\n" and "older than" in caplog.text
    assert len(provider.requests) == 2


def test_the_model_is_told_of_other_procedures_as_they_are_written(command, provider):
    provider.script = in_turn("no code")
    others = "@dropEllipsis(text):\n  ###\n  Without an Ellipsis.\n  ###\n  = <text>\n@same(text):\n  = <text>\n"
    command(f"{others}@clean(text):\n  > auto:\n    Tidy it.\n", "--codegen-retries", "1")
    stubs = "def dropEllipsis(text: str) -> str:\n    'Without an Ellipsis.'\ndef same(text: str) -> str:\n    ...\n"
    assert stubs in provider.requests[0].prompt


def test_a_failing_test_and_a_def_wrapper_are_fed_back(command, provider, cache):
    cache.write_text("# kedi:auto begin load\n@load(bottles: int) -> Load:\n  = `Load(99)`\n# kedi:auto end load\n")
    provider.script = in_turn(TESTS, WRONG, TESTS, "def load(bottles):\n    return Load(2)", RIGHT)
    assert command(PROGRAM, "--no-cache")[1] == "crates=3\n" and not cache.exists()
    assert (
        "left side is Load(crates=0)" in provider.requests[3].prompt and "without a def" in provider.requests[4].prompt
    )


def test_an_endless_loop_is_stopped_and_the_generator_gives_up(command, provider, cache, monkeypatch):
    monkeypatch.setattr(trials, "SECONDS", 2)
    provider.script = in_turn(TESTS, "while True:\n    pass")
    status, _, errors = command(PROGRAM, "--codegen-retries", "1")
    assert (status, "did not finish in 2 seconds" in errors, cache.exists()) == (1, True, False)


def test_a_cell_keeps_generated_code_until_its_specification_changes(session, provider, tmp_path):
    provider.script = in_turn(TESTS, RIGHT, TESTS, RIGHT)
    for source, calls in [(PROGRAM, 2), (PROGRAM, 2), (PROGRAM.replace("Enough", "Just enough"), 4)]:
        assert (session.execute(source).crates, len(provider.requests)) == (3, calls)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "damage", ["# kedi:auto begin load\n", "# kedi:auto begin load\n@load(:\n# kedi:auto end load\n"]
)
def test_a_damaged_cache_is_named_and_left_alone(command, provider, cache, damage):
    cache.write_text(damage)
    status, _, errors = command(PROGRAM)
    assert (status, cache.name in errors, cache.read_text(), provider.requests) == (1, True, damage, [])
