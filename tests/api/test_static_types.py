"""What a type checker makes of the decorators."""

import subprocess
import sys
from pathlib import Path

import kedi

CALLER = """
import kedi

@kedi.query
def bare(dish: str, budget: int = 20) -> list[str]: return []

@kedi.query(cache=True)
def tuned(dish: str) -> int: return 0

reveal_type(bare("soup", budget=3))
reveal_type(tuned("soup"))
bare(7)
"""


def test_mypy_sees_the_signature_of_a_query(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    # Without the installed libraries, which take mypy minutes to read.
    flags = ["--no-site-packages", "--follow-imports=silent", "--config-file=", "--cache-dir=/dev/null"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *flags, "caller.py"],
        cwd=tmp_path,
        env={"MYPYPATH": str(Path(kedi.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    bare, tuned, wrong, _ = checked.stdout.replace("builtins.", "").splitlines()
    assert bare.endswith('Revealed type is "list[str]"')
    assert tuned.endswith('Revealed type is "int"')
    assert 'incompatible type "int"; expected "str"' in wrong
