"""`kedi map` on a million rows beside 100,000, from CSV to Parquet, with the store on and a model that answers at once.

A tenth of the rows are equal, as the gaps of a real table are. `python -m benchmarks.files ROWS` takes fewer.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import report

PROGRAM = """> adapter: direct
> model: openai-chat:instant
@mood(review) -> Literal["good", "bad"]:
  >> <review> is [found: Literal["good", "bad"]].
  = `found`
"""
COMMAND = """
import sys
from kedi_lang.adapters.direct import DirectAdapter
from kedi_lang.cli import main
from kedi_lang.model.question import Message
from kedi_lang.model.usage import Usage

async def generate(self, question, channel):
    return question.answered((Message("assistant", '{"found": "good"}'),), Usage(20, 5))

DirectAdapter.generate = generate
sys.exit(main("map mood.kedi mood reviews.csv --output moods.parquet --concurrency 64".split()))
"""


def measure(rows: int) -> dict[str, tuple[float, float]]:
    """The peak in MB and the CPU seconds of a first run, and of one that finds every answer stored."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mood.kedi").write_text(PROGRAM)
        with Path(folder, "reviews.csv").open("w") as file:
            file.write("id,review\n")
            file.writelines(f"{n:07},{f'Review number {n} of a kettle' if n % 10 else 'n/a'}\n" for n in range(rows))
        return {
            "first run": run(folder, f"{rows:,} rows: {rows:,} new calls, 0 reused"),
            "rerun": run(folder, f"{rows:,} rows: 0 new calls, {rows:,} reused"),
        }


def run(folder: str, expected: str) -> tuple[float, float]:
    variables = {"KEDI_HOME": folder, "PYTHONPATH": str(Path(__file__).parents[1]), "OPENAI_API_KEY": "unused"}
    with subprocess.Popen([sys.executable, "-c", COMMAND], cwd=folder, env=variables, stderr=subprocess.PIPE) as child:
        said = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status or expected not in said:
        sys.exit(said)
    peak, seconds = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), usage.ru_utime + usage.ru_stime
    print(f"{expected}: {peak:.0f} MB, {seconds:.0f} s of CPU", flush=True)
    return peak, seconds


def main(rows: int = 1_000_000) -> None:
    few, many = measure(rows // 10), measure(rows)
    for name in few:
        sizes = f"{name}: {rows:,} / {rows // 10:,} rows"
        report(f"kedi map's peak, {sizes}", many[name][0], few[name][0], "MB", at_most=1.3)
        report(f"kedi map's CPU, {sizes}", many[name][1], few[name][1], "s", at_most=11)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
