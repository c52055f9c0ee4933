"""Turns a call into a task for a remote agent, and the finished task into a reply."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

from a2a.types import Message, Part, Role, SendMessageRequest, Task, TaskState

from kedi_lang.adapters.a2a import structured
from kedi_lang.adapters.a2a.peer import Peer, ids_of
from kedi_lang.adapters.a2a.progress import TaskProgress
from kedi_lang.adapters.a2a_connection import A2AAuthConfig, A2AConnection, A2ATaskError
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.adapters.media_parts import after_instructions
from kedi_lang.model.call_errors import (
    InvalidReplyError,
    MissingAdapterCapabilityError,
    ModelCallError,
    UnreadableMediaError,
)
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.hooks import HookHandler
from kedi_lang.model.media import Media
from kedi_lang.model.question import Answer, Question
from kedi_lang.system.loop import BackgroundLoop


class _Turn(NamedTuple):
    """All that history needs, since the agent keeps the conversation."""

    task_id: str
    context_id: str


class A2AAdapter(BuiltInAdapter, shortname="a2a"):
    """Hands each call to a remote agent. Pass it as `agent=`. Each method for a task has a `_sync` twin."""

    def __init__(
        self, connection: A2AConnection | None = None, *, hook_handler: HookHandler | None = None, **entries: Any
    ) -> None:
        """`entries` are the lines below `> agent: a2a:`, in place of `connection`."""
        self._take_hooks(hook_handler)
        if connection is None and "endpoint" in entries:
            if isinstance(entries.get("auth"), Mapping):
                entries["auth"] = A2AAuthConfig.from_entries(entries["auth"])
            connection, entries = A2AConnection(**entries), {}
        if entries or not isinstance(connection, A2AConnection):
            raise ConfigurationError(
                "it needs one connection", hint="Give connection=kedi.agent_profile.A2AConnection(endpoint)."
            )
        self.connection = connection
        self.start_afresh()

    def start_afresh(self) -> None:
        self._peer: Peer | None = None

    async def generate(self, question: Question, channel: Channel) -> Answer:
        peer = self._peer = self._peer or Peer(self.connection)
        if question.asked.has_media:
            self._check_input_modes(question, (await peer.card()).default_input_modes)
        sent = _task_request(*after_instructions(question.instructions, question.asked))
        if question.output is not None or "structured_output" in question.requires:
            await self._ask_for_json(peer, question, sent)
        turns = [turn.native for turn in question.history or () if isinstance(turn.native, _Turn)]
        if turns:
            sent.message.context_id = turns[-1].context_id
            sent.message.reference_task_ids.extend(filter(None, [turns[-1].task_id]))

        progress = TaskProgress(channel.stream if channel.streaming else lambda text: None)
        await peer.carry_out(sent, progress)
        task = progress.task
        if task.status.state != TaskState.TASK_STATE_COMPLETED:
            raise self._unfinished(progress)
        try:
            text = progress.answer if question.output is None else structured.result_text(task.artifacts)
        except ValueError as error:
            hint = "The fault is the remote agent's; tell whoever runs it."
            raise InvalidReplyError(f"the result of task {task.id} cannot be used: {error}", hint=hint) from None
        return Answer(text, native=_Turn(task.id, task.context_id))

    async def aclose(self) -> None:
        if self._peer is not None:
            await self._peer.aclose()

    async def get_task(self, task_id: str) -> Task:
        """A remote task as it stands now."""
        return await self._apart(lambda peer: peer.get(task_id))

    async def cancel_task(self, task_id: str) -> Task:
        """Ask the agent to cancel a task, and give the task."""
        return await self._apart(lambda peer: peer.cancel(task_id))

    async def continue_task(self, task_id: str, prompt: str) -> Task:
        """Answer a task that waits for input, and give it as it stands when it next stops."""

        async def go_on(peer: Peer) -> Task:
            sent, progress = _task_request(prompt), TaskProgress(lambda text: None)
            sent.message.task_id, sent.message.context_id = task_id, (await peer.get(task_id)).context_id
            await peer.carry_out(sent, progress)
            return progress.task

        return await self._apart(go_on)

    def get_task_sync(self, task_id: str) -> Task:
        return _blocking(self.get_task(task_id))

    def cancel_task_sync(self, task_id: str) -> Task:
        return _blocking(self.cancel_task(task_id))

    def continue_task_sync(self, task_id: str, prompt: str) -> Task:
        return _blocking(self.continue_task(task_id, prompt))

    async def _apart(self, work: Callable[[Peer], Awaitable[Task]]) -> Task:
        """On a connection of its own, because the caller's event loop may be any."""
        peer = await asyncio.to_thread(Peer, self.connection)
        try:
            return await work(peer)
        finally:
            await peer.aclose()

    async def _ask_for_json(self, peer: Peer, question: Question, sent: SendMessageRequest) -> None:
        if (offer := structured.offer_of(await peer.card())) is None:
            hint = f"The agent at {self.connection.endpoint} answers in text only. Ask with [name] << instead."
            raise MissingAdapterCapabilityError("structured_output", self.shortname, hint=hint)
        if question.output is not None:
            try:
                sent.metadata.update(structured.ask_for(question.output.json_schema, offer))
            except ValueError as error:
                raise ModelCallError(f"the call cannot be sent: {error}", hint="Use simpler types.") from None
            sent.message.extensions.append(structured.URI)
            sent.configuration.accepted_output_modes.append(structured.MEDIA_TYPE)

    def _check_input_modes(self, question: Question, modes: Sequence[str]) -> None:
        for one in question.attachments:
            if one.native and not {one.media_type, f"{one.media_type.partition('/')[0]}/*", "*/*"} & set(modes):
                agent = f"the agent at {self.connection.endpoint}"
                hint = f"Its card lists {', '.join(modes) or 'none'}."
                raise UnreadableMediaError(agent, one.id, one.media_type, hint=hint)

    def _unfinished(self, progress: TaskProgress) -> A2ATaskError:
        task = progress.task
        message = f"the task at {self.connection.endpoint} stopped as {progress.state}: {progress.remark}"
        hint = f"The agent's log may say more about task {task.id}."
        if task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
            hint = f"Say more in the prompt, or answer task {task.id} with A2AAdapter.continue_task."
        return A2ATaskError(message.rstrip(": "), hint=hint, **ids_of(task))


def _task_request(*content: str | Media) -> SendMessageRequest:
    parts = [
        Part(text=one) if isinstance(one, str) else Part(raw=one.data, media_type=one.media_type) for one in content
    ]
    return SendMessageRequest(message=Message(message_id=str(uuid4()), role=Role.ROLE_USER, parts=parts))


def _blocking(work: Coroutine[Any, Any, Task]) -> Task:
    """Works inside a running event loop too, as in a notebook."""
    loop = BackgroundLoop()
    try:
        return loop.submit(work).result()
    finally:
        loop.close()
