"""The connection to one remote agent: finds it, sends a task once, and follows the task until it stops."""

from __future__ import annotations

import asyncio
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
from a2a.client import A2ACardResolver, A2AClientError, Client, ClientCallContext, ClientConfig, ClientFactory
from a2a.extensions.common import HTTP_EXTENSION_HEADER
from a2a.types import AgentCard, CancelTaskRequest, GetTaskRequest, SendMessageRequest, Task
from a2a.utils.errors import A2AError, InternalError, InvalidAgentResponseError
from google.protobuf.json_format import ParseError

from kedi_lang.adapters.a2a.cards import check_card
from kedi_lang.adapters.a2a.progress import TaskProgress
from kedi_lang.adapters.a2a_connection import (
    A2AAmbiguousSendError,
    A2AConnection,
    A2ATaskError,
    A2ATaskTimeoutError,
)
from kedi_lang.adapters.http_errors import causes_of, detail_of
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.endpoints import is_loopback
from kedi_lang.model.errors import ConfigurationError

_FAULTS = (A2AError, ParseError, ValueError, httpx2.HTTPError)
_FAILED_POLLS = 5
# A network may come back, but a closed port means that the agent's process is gone.
_FAILED_POLLS_AT_CLOSED_PORT = 2
_SECONDS_TO_CANCEL = 5


class Peer:
    def __init__(self, connection: A2AConnection) -> None:
        self._connection, self._endpoint = connection, connection.endpoint
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(connection.request_timeout, pool=None),
            limits=httpx2.Limits(max_connections=None),
            # A proxy would see the credential of a plain HTTP request.
            trust_env=not is_loopback(urlsplit(self._endpoint).hostname),
        )
        self._found: tuple[AgentCard, Client] | None = None
        self._finding = asyncio.Lock()
        self._cancellations: set[asyncio.Task[None]] = set()

    async def card(self) -> AgentCard:
        return (await self._connected())[0]

    async def carry_out(self, request: SendMessageRequest, progress: TaskProgress) -> None:
        _, client = await self._connected()
        try:
            async with asyncio.timeout(self._connection.task_timeout):
                await self._send(client, request, progress)
                await self._poll(client, progress)
        except TimeoutError:
            message = f"{self._endpoint} did not finish in {self._connection.task_timeout:g} s"
            if not progress.task.id:
                raise _ambiguous(message, request) from None
            hint = f"Task {progress.task.id} is still running there. Raise task_timeout to wait longer."
            raise A2ATaskTimeoutError(message, hint=hint, **ids_of(progress.task)) from None
        except asyncio.CancelledError:
            if progress.task.id and not progress.has_stopped:
                self._cancellations.add(stopping := asyncio.create_task(self._try_to_cancel(progress.task.id)))
                stopping.add_done_callback(self._cancellations.discard)
            raise

    async def get(self, task_id: str) -> Task:
        _, client = await self._connected()
        try:
            return await client.get_task(GetTaskRequest(id=task_id))
        except _FAULTS as error:
            raise self._failure(f"cannot get task {task_id}", error) from None

    async def cancel(self, task_id: str) -> Task:
        _, client = await self._connected()
        try:
            return await client.cancel_task(CancelTaskRequest(id=task_id))
        except _FAULTS as error:
            raise self._failure(f"cannot cancel task {task_id}", error) from None

    async def aclose(self) -> None:
        await asyncio.gather(*self._cancellations, return_exceptions=True)
        await self._http.aclose()

    async def _connected(self) -> tuple[AgentCard, Client]:
        try:
            self._http.headers.update(self._connection.auth.headers() if self._connection.auth else {})
        except ConfigurationError as error:
            raise SharedCallError(error.message, hint=error.hint) from None
        async with self._finding:
            self._found = self._found or await self._find()
            return self._found

    async def _find(self) -> tuple[AgentCard, Client]:
        bindings = ["JSONRPC", "HTTP+JSON"]
        config = ClientConfig(polling=True, httpx_client=self._http, supported_protocol_bindings=bindings)
        try:
            card = await A2ACardResolver(self._http, self._endpoint).get_agent_card()
            check_card(card, self._connection)
            return card, ClientFactory(config).create(card)
        except _FAULTS as error:
            failure = self._failure("cannot use the agent's card", error)
            raise SharedCallError(failure.message, hint=failure.hint) from None

    async def _send(self, client: Client, request: SendMessageRequest, progress: TaskProgress) -> None:
        uris = ",".join(request.message.extensions)
        extensions = {HTTP_EXTENSION_HEADER: uris} if uris else None
        events: Any = client.send_message(request, context=ClientCallContext(service_parameters=extensions))
        cause = "the reply was empty"
        try:
            async with aclosing(events):
                async for event in events:
                    progress.take(event)
                    # A task that is being continued first shows the state that it had stopped in.
                    if progress.has_stopped and not (request.message.task_id and event.HasField("task")):
                        return
        except _FAULTS as error:
            if not progress.task.id and _was_not_taken(error):
                raise self._failure("the task was not taken", error) from None
            cause = _cause(error)
        if not progress.task.id:
            self._found = None
            raise _ambiguous(f"{self._endpoint} gave no task id: {cause}", request)

    async def _poll(self, client: Client, progress: TaskProgress) -> None:
        failures = 0
        while not progress.has_stopped:
            await asyncio.sleep(self._connection.poll_interval * 2**failures)
            try:
                progress.replace(await client.get_task(GetTaskRequest(id=progress.task.id)))
                failures = 0
            except _FAULTS as error:
                failures += 1
                is_closed = any(isinstance(cause, ConnectionRefusedError) for cause in causes_of(error))
                if failures >= (_FAILED_POLLS_AT_CLOSED_PORT if is_closed else _FAILED_POLLS) or _was_refused(error):
                    failure = self._failure(f"lost track of task {progress.task.id}", error)
                    raise A2ATaskError(failure.message, hint=failure.hint, **ids_of(progress.task)) from None

    async def _try_to_cancel(self, task_id: str) -> None:
        with suppress(ModelCallError, TimeoutError):
            await asyncio.wait_for(self.cancel(task_id), _SECONDS_TO_CANCEL)

    def _failure(self, what: str, error: Exception) -> ModelCallError:
        # The agent may come back with another card.
        self._found = None
        message, status = f"{self._endpoint}: {what}: {_cause(error)}", _status(error)
        if status in (401, 403):
            return SharedCallError(message, hint="Check the scheme and the secret that auth names.")
        if status == 413:
            return ModelCallError(message, hint="Send less text.")
        kind = SharedCallError if _never_connected(error) else ModelCallError
        return kind(message, hint="Check that the agent is running and that endpoint is its base URL.")


def ids_of(task: Task) -> dict[str, str]:
    return {"task_id": task.id, "context_id": task.context_id}


def _ambiguous(message: str, request: SendMessageRequest) -> A2AAmbiguousSendError:
    hint = "The agent may be working on it. Check there before you send it again."
    sent = request.message
    return A2AAmbiguousSendError(message, hint=hint, task_id=sent.task_id, context_id=sent.context_id)


def _status(error: Exception) -> int | None:
    return error.__cause__.response.status_code if isinstance(error.__cause__, httpx2.HTTPStatusError) else None


def _never_connected(error: Exception) -> bool:
    return isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)


def _was_refused(error: Exception) -> bool:
    """The agent answered, and asking again would change nothing."""
    if (status := _status(error)) is not None:
        return status < 500 and status not in (408, 429)
    is_vague = isinstance(error, A2AClientError | InternalError | InvalidAgentResponseError)
    return isinstance(error, A2AError) and not is_vague


def _was_not_taken(error: Exception) -> bool:
    return _never_connected(error) or _was_refused(error) or _status(error) == 429


def _cause(error: Exception) -> str:
    if isinstance(error, A2AClientError) and (status := _status(error)) is not None:
        return f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
    if isinstance(error.__cause__, httpx2.TimeoutException):
        return "no answer within request_timeout"
    return detail_of(error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error) or "it broke off"
