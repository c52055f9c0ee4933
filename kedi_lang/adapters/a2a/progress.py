"""What is known of one remote task, put together from stream events and polls."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from a2a.types import Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES

from kedi_lang.adapters.a2a.structured import data_text


class TaskProgress:
    def __init__(self, show: Callable[[str], None]) -> None:
        self.task = Task()
        self._show = show
        self._shown_status = ""

    @property
    def has_stopped(self) -> bool:
        return self.task.status.state in TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES

    @property
    def state(self) -> str:
        return TaskState.Name(self.task.status.state).removeprefix("TASK_STATE_").lower().replace("_", " ")

    @property
    def remark(self) -> str:
        return _text_of(self.task.status.message.parts)

    @property
    def answer(self) -> str:
        """The artifacts, or else the agent's last message."""
        said = [message for message in self.task.history if message.role == Role.ROLE_AGENT]
        made = "\n".join(filter(None, (_text_of(artifact.parts) for artifact in self.task.artifacts)))
        return made or self.remark or (_text_of(said[-1].parts) if said else "")

    def take(self, event: StreamResponse) -> None:
        match event.WhichOneof("payload"):
            case "task":
                self.replace(event.task)
            case "message":
                done = TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=event.message)
                self.task = Task(id=event.message.task_id, context_id=event.message.context_id, status=done)
            case "status_update":
                self.task.id, self.task.context_id = event.status_update.task_id, event.status_update.context_id
                if self.task.status.HasField("message"):
                    self.task.history.append(self.task.status.message)
                self.task.status.CopyFrom(event.status_update.status)
                self._show_status()
            case "artifact_update":
                self._add(event.artifact_update)

    def replace(self, task: Task) -> None:
        self.task = task
        self._show_status()

    def _add(self, update: TaskArtifactUpdateEvent) -> None:
        self.task.id, self.task.context_id = update.task_id, update.context_id
        known = next((one for one in self.task.artifacts if one.artifact_id == update.artifact.artifact_id), None)
        if known is None:
            self.task.artifacts.append(update.artifact)
        elif update.append:
            known.parts.extend(update.artifact.parts)
        else:
            known.CopyFrom(update.artifact)
            return
        self._show("".join(part.text for part in update.artifact.parts))

    def _show_status(self) -> None:
        if not self.has_stopped and self.remark not in ("", self._shown_status):
            self._shown_status = self.remark
            self._show(self.remark + "\n")


def _text_of(parts: Iterable[Part]) -> str:
    return "".join(data_text(part) if part.HasField("data") else part.text or part.url for part in parts)
