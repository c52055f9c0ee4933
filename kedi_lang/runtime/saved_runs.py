"""Keeps the runs of subagents in the file of `subagent_state_path`, so that a later process can continue them."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from kedi_lang.agents.history import ConversationState
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.question import Message, Question, ToolCall
from kedi_lang.model.secrets import redact
from kedi_lang.runtime.children import ChildRun, as_json
from kedi_lang.system.atomic import replace_privately

VERSION, _VERSION_KEY = 1, "kedi_subagent_runs"
_MOST_RUNS = 1000
_INTERRUPTED = "InterruptedError: the process that ran it stopped first"


@dataclass
class _Turn:
    role: Literal["user", "assistant", "tool"]
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    session: str | None = None
    """By which a harness finds its own record of the conversation."""

    @classmethod
    def of(cls, said: Message) -> _Turn:
        session = said.native if isinstance(said.native, str) else None
        return cls(said.role, said.text, said.tool_calls, said.answers, session)


@dataclass
class SavedRun:
    """Written as failed when it starts, so that is how a run loads whose process never saw it end."""

    run_id: str
    subagent: str
    turn: int
    status: Literal["completed", "failed", "cancelled", "timed_out"] = "failed"
    error: str | None = _INTERRUPTED
    task_summary: str | None = None
    final_result: Any = None
    was_continued: bool = False
    turns: list[_Turn] = field(default_factory=list)

    @cached_property
    def conversation(self) -> ConversationState | None:
        messages = [Message(one.role, one.text, one.tool_calls, one.answers, one.session) for one in self.turns]
        return _Restored(messages) if messages else None

    def result(self) -> dict[str, Any]:
        handle = {"run_id": self.run_id, "subagent": self.subagent}
        if self.status == "completed":
            return handle | {"task_summary": self.task_summary, "final_result": self.final_result}
        if self.status == "cancelled":
            return handle | {"status": self.status}
        raise ModelCallError(f"the subagent {self.subagent} failed: {self.error}", hint="Delegate the task again.")


class _Restored(ConversationState):
    def __init__(self, turns: list[Message]) -> None:
        super().__init__()
        self._turns = turns

    def lane(self, question: Question) -> list[Message]:
        lane = super().lane(question)
        lane[:0], self._turns = self._turns, []
        return lane


@dataclass
class _Contents:
    started: int
    """Runs so far, which numbers the next."""
    runs: list[SavedRun]

    def find(self, run_id: str | None) -> SavedRun | None:
        return next((run for run in self.runs if run.run_id == run_id), None)


_FORM = TypeAdapter(_Contents)


class SavedRuns:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)

    def find(self, run_id: str) -> SavedRun | None:
        return self._read().find(run_id)

    def begin(self, subagent: str, turn: int, continued: str | None) -> str:
        """Gives a run ID that no process has had from this file."""
        with self._changed() as contents:
            contents.started += 1
            if earlier := contents.find(continued):
                # The next run holds all its turns again.
                earlier.was_continued, earlier.turns = True, []
            contents.runs = [
                *contents.runs[1 - _MOST_RUNS :],
                SavedRun(f"{subagent}-{contents.started}", subagent, turn),
            ]
        return contents.runs[-1].run_id

    def follow(self, child: ChildRun) -> None:
        """Write its outcome as soon as it has one. Whoever reads that outcome waits for the write, or repeats it."""
        lock, written = threading.Lock(), []

        def save() -> None:
            with lock:
                if (outcome := child.outcome).done() and outcome not in written:
                    self._write_outcome(child)
                    written.append(outcome)

        def save_quietly() -> None:
            with suppress(SharedCallError):
                save()

        child.save = save
        # Not on the thread that ended it, which is mostly the loop's.
        child.watchers.append(lambda: threading.Thread(target=save_quietly, name="kedi-save", daemon=False).start())

    def _write_outcome(self, child: ChildRun) -> None:
        outcome, status, question = child.outcome, child.status, child.call.record.question
        with self._changed() as contents:
            if (run := contents.find(child.run_id)) is None or not outcome.done() or outcome is not child.outcome:
                return
            error = outcome.exception()
            run.status, run.error = status, error and getattr(error, "message", type(error).__name__)  # type: ignore[assignment]
            if error is None:
                vars(run).update(as_json(answer := outcome.result()))
                if question is not None and question.history is not None and not run.was_continued:
                    run.turns = list(map(_Turn.of, (*question.history, question.asked, *answer.turns)))

    @contextmanager
    def _changed(self) -> Iterator[_Contents]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._path}.lock", mode=0o600):
                yield (contents := self._read())
                self._write(contents)
        except OSError as error:
            raise self._fault(f"cannot be written: {error.strerror}", "Make room, or name another file.") from None

    def _write(self, contents: _Contents) -> None:
        # The file is written twice for each run, and `indent` would take `json` to its slow encoder.
        text = redact(json.dumps({_VERSION_KEY: VERSION, **_FORM.dump_python(contents)}))
        replace_privately(self._path, f"{text}\n".encode())

    def _read(self) -> _Contents:
        restore = "Restore it, or name another file. It has not been changed."
        try:
            stored = json.loads(data) if (data := self._path.read_bytes()).strip() else None
        except FileNotFoundError:
            return _Contents(0, [])
        except OSError as error:
            raise self._fault(f"cannot be read: {error.strerror}", "Name a file that you can read and write.") from None
        except (ValueError, RecursionError):
            raise self._fault("is not JSON", restore) from None
        if not data.strip():
            return _Contents(0, [])
        if not isinstance(stored, dict) or type(version := stored.get(_VERSION_KEY)) is not int:
            raise self._fault("holds something other than subagent runs", restore)
        if version > VERSION:
            raise self._fault(f"has format version {version}, and this Kedi reads {VERSION}", "Upgrade kedi-kernel.")
        try:
            return _FORM.validate_python(stored)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise self._fault(f"is damaged at {where}", restore) from None

    def _fault(self, fault: str, hint: str) -> SharedCallError:
        return SharedCallError(f"the subagent state {self._path} {fault}", hint=hint)
