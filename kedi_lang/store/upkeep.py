"""`kedi store` and `%kedi store`: what the answer store holds, and the only ways to delete from it."""

from __future__ import annotations

import re
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection

from kedi_lang.model.events import Report
from kedi_lang.reports.figures import counted, file_size
from kedi_lang.store.database import reporting, store_path, transaction
from kedi_lang.store.journals import journals
from kedi_lang.store.pending import recover
from kedi_lang.store.worker import open_store

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_TABLES_WITH_AGES = ("answers", "failed_rows", "finished_parts", "claims", "vectors", "batches", "batch_items")
_PAID_ANSWERS = "count(DISTINCT question || server || pass || mark)"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["prune", "clear"], help="delete old answers, or all")
    parser.add_argument("--older-than", type=_seconds, metavar="AGE", help="for prune, such as 30d or 12h")


def upkeep(parser: ArgumentParser, given: Namespace) -> Report:
    if (given.action == "prune") != (given.older_than is not None):
        parser.error("prune and --older-than go together, as in: prune --older-than 30d")
    if (path := store_path()) is None:
        return Report("The answer store is off, because KEDI_STORE says so.")
    if not path.exists() and not journals():
        return Report(f"The answer store {path} is empty.")
    with reporting(path), closing(open_store(path)) as connection:
        if given.action is None:
            return _contents(connection, path)
        recover(connection, path, seconds_still=0)
        answers, vectors = _counts(connection)
        newest = None if given.action == "clear" else time.time() - given.older_than
        with transaction(connection):
            for table in _TABLES_WITH_AGES:
                connection.execute(f"DELETE FROM {table} WHERE ?1 IS NULL OR saved_at <= ?1", (newest,))
        # Gives the space back, and leaves no deleted text in the file.
        connection.execute("VACUUM")
        answers_left, vectors_left = _counts(connection)
        return Report(
            f"Deleted {_amount(answers - answers_left, vectors - vectors_left)}. {_summary(connection, path)}"
        )


def _contents(connection: Connection, path: Path) -> Report:
    groups = connection.execute(
        f"""SELECT procedure, model, {_PAID_ANSWERS}, sum(length(content)),
        date(max(saved_at), 'unixepoch', 'localtime')
        FROM answers GROUP BY procedure, model ORDER BY 3 DESC, 1, 2"""
    )
    vectors = connection.execute(
        """SELECT '(vectors)', embedder, count(*), sum(length(vector)), date(max(saved_at), 'unixepoch', 'localtime')
        FROM vectors GROUP BY embedder ORDER BY 3 DESC, 2"""
    )
    rows = [(name, model, f"{count:,}", file_size(size), day) for name, model, count, size, day in (*groups, *vectors)]
    return Report(_summary(connection, path), ("procedure", "model", "answers", "text", "newest"), rows)


def _summary(connection: Connection, path: Path) -> str:
    return f"The answer store {path} holds {_amount(*_counts(connection))} in {file_size(path.stat().st_size)}."


def _counts(connection: Connection) -> tuple[int, int]:
    query = f"SELECT {_PAID_ANSWERS}, (SELECT count(*) FROM vectors) FROM answers"
    answers, vectors = connection.execute(query).fetchone()
    return answers, vectors


def _amount(answers: int, vectors: int) -> str:
    return counted(answers, "answer") + f" and {counted(vectors, 'vector')}" * bool(vectors)


def _seconds(age: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", age)):
        raise ArgumentTypeError(f"{age!r} is not an age; give a number with s, m, h, d or w, as in 30d")
    return float(found[1]) * _SECONDS[found[2]]
