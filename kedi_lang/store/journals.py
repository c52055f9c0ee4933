"""Moves the answers of `$KEDI_HOME/journals`, which earlier versions kept in the cassette's format, into the store."""

from __future__ import annotations

import logging
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection

from kedi_lang.model.identity import Json, call_id, id_of_described
from kedi_lang.store import records
from kedi_lang.store.database import transaction
from kedi_lang.store.lines import UnreadableLine, decode, is_torn, sample_of
from kedi_lang.store.shelf import content_of, mark_of
from kedi_lang.system.home import kedi_home

_log = logging.getLogger("kedi")
_ANSWERS_A_STATEMENT = 2000


def journals() -> list[Path]:
    return sorted((kedi_home() / "journals").glob("*.jsonl"))


def take_over_journals(connection: Connection) -> None:
    """A journal goes only after its answers are committed, and doing one twice adds nothing."""
    for path in journals():
        try:
            answers, damage = _read(path)
        except OSError as error:
            # Another process may have been quicker.
            if not isinstance(error, FileNotFoundError):
                _log.warning("The journal %s cannot be read (%s), so its answers are not used", path, error.strerror)
            continue
        with transaction(connection):
            for start in range(0, len(answers), _ANSWERS_A_STATEMENT):
                _add_new(connection, answers[start : start + _ANSWERS_A_STATEMENT])
        _retire(path, damage)


def _read(path: Path) -> tuple[list[records.StoredAnswer], str | None]:
    answers, damage = {}, None
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if not is_torn(line) and (entry := decode(line)) and "reply" in entry:
                    answers[entry["id"]] = _stored(entry, path.name.partition(".")[0])
            except UnreadableLine as error:
                damage = damage or f"Line {number} of the journal {path} {error.fault}"
    return list(answers.values()), damage


def _stored(entry: Json, procedure: str) -> records.StoredAnswer:
    request, row, sample = entry["request"], entry.get("row", ""), sample_of(entry)
    is_whole = call_id(request, row, sample) == entry["id"]
    return records.StoredAnswer(
        id=None,
        question=id_of_described(request) if is_whole else entry["id"],
        server=records.ANY_SERVER,
        pass_number=0,
        row=row,
        sample=sample,
        mark=mark_of(row, sample, entry["reply"]),
        content=content_of(entry),
        state="open",
        model=request["model"],
        recipe="",
        procedure=procedure,
        job=None,
        attempt="" if is_whole else records.FOUND_BY_CALL_ID,
        part=None,
    )


def _add_new(connection: Connection, answers: list[records.StoredAnswer]) -> None:
    known = {(one.question, one.mark) for one in records.find(connection, {one.question for one in answers}, "", "")}
    records.write(connection, [one for one in answers if (one.question, one.mark) not in known])


def _retire(path: Path, damage: str | None) -> None:
    # In a read-only home the journal stays, and is read again by the next job.
    with suppress(OSError):
        if damage is None:
            path.unlink()
        else:
            kept_as = path.rename(path.with_suffix(".damaged"))
            _log.warning("%s. Its other answers are in the answer store, and the file is now %s", damage, kept_as.name)
