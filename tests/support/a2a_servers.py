"""A2A servers on loopback: a plain one made of the SDK's parts, and Kedi's own."""

import asyncio
import socket
import threading
from contextlib import closing, contextmanager

import uvicorn
from a2a.helpers import new_task
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part, TaskState
from starlette.applications import Starlette

from kedi_lang.model.source import Source
from kedi_lang.serving.access import Access
from kedi_lang.serving.app import server_for
from kedi_lang.serving.limits import Limits
from kedi_lang.serving.profile import ServedProfile
from tests.support.programs import dedented

SECRETS = ["dummy-secret-of-ann", "dummy-secret-of-bob"]


@contextmanager
def _running(make_server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = make_server(url)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            eventually(lambda: server.started)
            yield url
        finally:
            server.should_exit = True
            thread.join()


def eventually(condition):
    for _ in range(2000):
        if result := condition():
            return result
        threading.Event().wait(0.01)
    raise AssertionError("it never happened")


@contextmanager
def served(program, access=None, **limits):
    """Serves the profile `clerk` of `program`, and gives its URL."""
    access = access or Access("bearer", SECRETS)
    with (
        closing(ServedProfile(Source(dedented(program), "served.kedi"), "clerk")) as profile,
        _running(lambda url: server_for(profile, url, "/a2a", access, Limits(**limits))) as url,
    ):
        yield url


class PlainAgent(AgentExecutor):
    """Repeats its prompt, unless `script(task, text)` is set. `fault(send)` stands between a reply and the socket."""

    def __init__(self, *, streaming=True, extensions=(), binding="JSONRPC", **card):
        self._binding = binding
        self.script = self.fault = None
        self.received, self.cancelled = [], []
        self._card = {"capabilities": AgentCapabilities(streaming=streaming, extensions=extensions), **card}

    def __enter__(self):
        self._serving = _running(self._server)
        self.url = self._serving.__enter__()
        return self

    def __exit__(self, *details):
        self._serving.__exit__(*details)

    async def execute(self, context, event_queue):
        self.received.append(context)
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task is None:
            await event_queue.enqueue_event(new_task(task.task_id, task.context_id, TaskState.TASK_STATE_WORKING))
        await (self.script or repeat)(task, context.get_user_input())

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    def _server(self, url):
        fields = {
            "supported_interfaces": [
                AgentInterface(url=url + "/", protocol_binding=self._binding, protocol_version="1.0")
            ],
            "skills": [AgentSkill(id="repeat", name="repeat", description="Repeats.", tags=["test"])],
            "default_input_modes": ["text/plain"],
            "default_output_modes": ["text/plain"],
        }
        card = AgentCard(name="parrot", description="Repeats.", version="1", **fields | self._card)
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        calls = create_jsonrpc_routes(handler, "/") if self._binding == "JSONRPC" else create_rest_routes(handler)
        routes = Starlette(routes=[*create_agent_card_routes(card), *calls])

        async def application(scope, receive, send):
            if scope["method"] == "POST" and self.fault:
                send, self.fault = self.fault(send), None
            await routes(scope, receive, send)

        config = uvicorn.Config(application, log_config=None, lifespan="off", timeout_graceful_shutdown=1)
        return uvicorn.Server(config)


async def repeat(task, text):
    await task.add_artifact([Part(text="heard: ")], "said")
    await task.add_artifact([Part(text=text)], "said", append=True)
    await task.complete()


async def hang(task, text):
    await asyncio.Event().wait()


def cut_after(events):
    """A fault that breaks a stream off once that many events have gone out."""

    def fault(send):
        left = events

        async def cutting(message):
            nonlocal left
            if message.get("body") and (left := left - 1) < 0:
                raise ConnectionResetError
            await send(message)

        return cutting

    return fault
