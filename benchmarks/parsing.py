"""How parsing scales with the source, and what an edit costs. Run with `python -m benchmarks.parsing`."""

from __future__ import annotations

import gc
import itertools
import statistics
import time
from collections.abc import Callable

from benchmarks.harness import medians, report
from kedi_lang.model.source import Source
from kedi_lang.syntax.nodes import Program
from kedi_lang.syntax.parser import Document, clear_cache, parse

LINES = 5_000
# Every copy has names of its own, so no block is ever served by another one's tree.
SECTION = """\
# Tickets of desk {n}
~Ticket{n}(subject, urgency: int, tags: list[str] = `[]`)
[limit_{n}: int] = `{n} + 3`

@triage_{n}(message: str, strict: bool = `False`) -> Ticket{n}:
  > system: You sort the mail of desk {n}.
  >> A customer wrote: <message>
  The subject is [subject] and the tone is [tone: Literal["calm", "angry"]].
  > if: `strict and tone == "angry"`:
    = `Ticket{n}(subject, limit_{n})`
  [urgency: int] = ```
  words = len(message.split())
  return min(words // 20, limit_{n})
  ```
  = `Ticket{n}(subject, urgency)`

>> Desk {n} opens at [hour_{n}: int] o'clock.
> show: <triage_{n}(The printer is on fire, `True`)>
[note_{n}] << Describe desk {n} in one line.

"""


def program_text(lines: int) -> str:
    return "".join(SECTION.format(n=n) for n in range(lines // SECTION.count("\n")))


def milliseconds(work: Callable[[], Program]) -> float:
    gc.collect()
    start = time.process_time()
    program = work()
    elapsed = time.process_time() - start
    assert not program.diagnostics, program.diagnostics[0]
    return elapsed * 1000


def full_parse(text: str) -> Callable[[], float]:
    def measure() -> float:
        clear_cache()
        return milliseconds(lambda: parse(Source(text)))

    return measure


def edit(text: str, old: str, new: str) -> Callable[[], float]:
    """Each run makes an edit that no earlier one has made, and undoes it off the clock."""
    assert text.count(old) == 1
    document, serial = Document(Source(text)), itertools.count()

    def measure() -> float:
        edited = text.replace(old, new.format(next(serial)))
        elapsed = milliseconds(lambda: document.update(edited))
        document.update(text)
        return elapsed

    return measure


def main() -> None:
    text = program_text(LINES)
    times = medians(
        {
            "full": full_parse(text),
            "changed": edit(text, "the mail of desk 125.", "the parcels of desk {}."),
            "inserted": edit(text, "  > system: You sort the mail of desk 0.", "  > effort: low\n  > system: Desk {}."),
        }
    )
    report(f"Changing one of {LINES:,} lines / a full parse", times["changed"], times["full"], "ms", at_most=0.02)
    report("Inserting a line at the top / a full parse", times["inserted"], times["full"], "ms", at_most=0.02)
    small, large = full_parse(text), full_parse(program_text(10 * LINES))
    # Ten small parses last as long as a large one, so both get a like share of the machine's slow moments.
    times = medians({"small": lambda: statistics.fmean(small() for _ in range(10)), "large": large})
    report(f"Parsing {10 * LINES:,} lines / {LINES:,} lines", times["large"], times["small"], "ms", at_most=11)


if __name__ == "__main__":
    main()
