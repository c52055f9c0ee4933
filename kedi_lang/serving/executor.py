"""Takes each task from its message to its artifact."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter

from a2a.helpers import new_task
from a2a.server.agent_execution import AgentExecutor, RequestContext, SimpleRequestContextBuilder
from a2a.server.context import ServerCallContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskStore, TaskUpdater
from a2a.types import Part, SendMessageRequest, Task, TaskState
from a2a.utils.errors import UnsupportedOperationError

from kedi_lang.adapters.a2a import structured
from kedi_lang.agents.history import ConversationState
from kedi_lang.calls.schema_checker import CallerSchema, SchemaChecker
from kedi_lang.model.errors import KediError
from kedi_lang.model.question import Answer
from kedi_lang.model.schema import WHOLE
from kedi_lang.model.secrets import redact, redact_within
from kedi_lang.model.trace import printable
from kedi_lang.serving.limits import Limits
from kedi_lang.serving.memory import Conversations, Refusal
from kedi_lang.serving.profile import ServedProfile

_log = logging.getLogger("kedi")
_REPLY = "reply"


class NewTasksOnly(SimpleRequestContextBuilder):
    """No task here asks for input, so a second message to one is refused before it can disturb the task."""

    async def build(
        self,
        context: ServerCallContext,
        params: SendMessageRequest | None = None,
        task_id: str | None = None,
        context_id: str | None = None,
        task: Task | None = None,
    ) -> RequestContext:
        if task_id:
            raise UnsupportedOperationError("a task takes one message; send another with its contextId alone")
        return await super().build(context, params, task_id, context_id, task)


class ProfileExecutor(AgentExecutor):
    def __init__(self, profile: ServedProfile, limits: Limits, tasks: TaskStore, checker: SchemaChecker) -> None:
        self._profile, self._limits, self._tasks, self._checker = profile, limits, tasks, checker
        self._conversations = Conversations(limits.max_sessions)
        self._slots = asyncio.Semaphore(limits.max_concurrency)
        self._pending: Counter[str] = Counter()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = _updater(context, event_queue)
        await event_queue.enqueue_event(new_task(task.task_id, task.context_id, TaskState.TASK_STATE_SUBMITTED))
        try:
            await self._carry_out(context, task)
        except Refusal as refusal:
            await task.reject(task.new_agent_message([Part(text=str(refusal))]))
        except (KediError, ValueError) as error:
            # The trace quotes the served program, so it stays on this side.
            _log.warning("Task %s failed:\n%s", task.task_id, error)
            cause = printable(redact(getattr(error, "message", None) or str(error)))
            await task.failed(task.new_agent_message([Part(text=cause)]))
        else:
            await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """The SDK then cancels `execute`, which stops the run."""
        await _updater(context, event_queue).cancel()

    async def _carry_out(self, context: RequestContext, task: TaskUpdater) -> None:
        principal, text = context.call_context.user.user_name, self._text_of(context)
        asked = self._asked_for(context)
        await self._check_context(context, principal, task.context_id)
        limits = self._limits
        if (
            self._pending.total() >= limits.max_pending_tasks
            or self._pending[principal] >= limits.max_tasks_per_principal
        ):
            raise Refusal("the server has too many unfinished tasks; try again later")
        self._pending[principal] += 1
        try:
            async with self._conversations.turn(principal, task.context_id) as conversation, self._slots:
                await task.start_work()
                if asked is None:
                    answer = await self._streamed(task, text, conversation)
                else:
                    schema = await asyncio.to_thread(CallerSchema, asked.schema, self._checker)
                    answer = await self._profile.answer(text, schema, conversation)
        finally:
            self._pending[principal] -= 1
        part = (
            _text_part(redact(answer.text))
            if asked is None
            else structured.result_part(redact_within(answer.values[WHOLE]), asked.encoding)
        )
        if (size := len(part.text.encode() or part.raw) or part.data.ByteSize()) > limits.max_response_bytes:
            raise ValueError(f"the answer is {size:,} bytes, past the limit of {limits.max_response_bytes:,}")
        if asked is None:
            await task.add_artifact([part], _REPLY, _REPLY, last_chunk=True)
        else:
            await task.add_artifact([part], name=structured.ARTIFACT_NAME, extensions=[structured.URI], last_chunk=True)

    async def _streamed(self, task: TaskUpdater, text: str, conversation: ConversationState) -> Answer:
        """Sends the reply's pieces as they come. The whole answer later replaces them."""
        loop, pieces = asyncio.get_running_loop(), asyncio.Queue[str]()

        async def relay() -> None:
            sent = 0
            while sent + len((part := _text_part(await pieces.get())).text.encode()) <= self._limits.max_response_bytes:
                await task.add_artifact([part], _REPLY, _REPLY, append=sent > 0)
                sent += len(part.text.encode())

        def show(piece: str) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, piece)

        relaying = asyncio.create_task(relay())
        try:
            return await self._profile.answer(text, None, conversation, show)
        finally:
            relaying.cancel()

    def _text_of(self, context: RequestContext) -> str:
        text, most = context.get_user_input(), self._limits.max_input_chars
        if context.message is None or not text.strip() or not all(p.HasField("text") for p in context.message.parts):
            raise Refusal("a task must be text, and not empty")
        if len(text) > most:
            raise Refusal(f"the task is {len(text):,} characters, past the limit of {most:,}")
        return text

    def _asked_for(self, context: RequestContext) -> structured.Asked | None:
        asked = context.metadata.get(structured.METADATA_KEY)
        if asked is None and not (context.message and structured.URI in context.message.extensions):
            return None
        if not self._profile.gives_json:
            raise Refusal("this agent answers in text only")
        return structured.asked_for(asked)

    async def _check_context(self, context: RequestContext, principal: str, context_id: str) -> None:
        """A follow-up whose conversation is gone must not pass for one that was understood."""
        if context.message is None or self._conversations.knows(principal, context_id):
            return
        for task_id in context.message.reference_task_ids:
            earlier = await self._tasks.get(task_id, context.call_context)
            if earlier is None or earlier.context_id == context_id:
                raise Refusal("the server no longer has this conversation; start a new one")


def _text_part(text: str) -> Part:
    """A model can write half of a surrogate pair, which protobuf refuses."""
    return Part(text=text.encode(errors="replace").decode())


def _updater(context: RequestContext, queue: EventQueue) -> TaskUpdater:
    return TaskUpdater(queue, context.task_id or "", context.context_id or "")
