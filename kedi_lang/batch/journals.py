"""Where a `.map` without a cassette keeps its answers until it has finished."""

from __future__ import annotations

import re

from kedi_lang.batch.rows import RowJob
from kedi_lang.calls.cassette import Cassette
from kedi_lang.calls.cassette.entries import Entry, portable_name
from kedi_lang.home import kedi_home


def open_journal(function: str, *, resume: bool, partition: int | None = None) -> Cassette:
    name = re.sub(r"\W", "_", function)[:60] + ("" if partition is None else f".part{partition}")
    return Cassette(kedi_home() / "journals" / f"{name}.jsonl", "auto" if resume else "refresh", is_journal=True)


def clear_finished(journal: Cassette, job: RowJob) -> None:
    """Delete the journal, unless it also holds answers that another, unfinished job has paid for.

    Trying five rows, or another model, in the middle of a long job must not cost that job its answers.
    """
    models = {portable_name(model) for model in job.ledger.report().by_model}

    def is_anothers(entry: Entry) -> bool:
        return "reply" in entry and not (entry["request"]["model"] in models and job.covers(entry.get("row", "")))

    if models:
        journal.retain(is_anothers)
