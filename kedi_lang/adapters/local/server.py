"""Serves a model on a loopback port, for clients that speak only Chat Completions.

llama.cpp has such a route of its own, but it reads control tokens out of message text, drops tools that the model's
template does not know, and samples at random.
"""

from __future__ import annotations

import asyncio
import hmac
import json
import time
import uuid
from typing import Any

from aiohttp import web

from kedi_lang.adapters.local.chat_api import Json, chat
from kedi_lang.adapters.local.engine import ModelThreads
from kedi_lang.adapters.local.llama import API_KEY
from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.events import Event
from kedi_lang.model.limits import MAX_PROMPT_BYTES

_BAD_REQUEST = (ModelCallError, AttributeError, LookupError, TypeError, ValueError)


async def serve(engine: ModelThreads) -> web.AppRunner:
    async def handle(request: web.Request) -> web.StreamResponse:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(offered, f"Bearer {API_KEY}".encode()):
            return web.json_response(_error("the key is wrong or missing"), status=401)
        try:
            body = await request.json()
            if body.get("stream"):
                return await _stream(engine, body, request)
            message, reason, usage = await engine.run(lambda model, waiter: chat(body, model, waiter, None), _ignore)
        except _BAD_REQUEST as error:
            return web.json_response(_error(error), status=400)
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return web.json_response({**_heading(body, "chat.completion"), "choices": [choice], "usage": usage})

    app = web.Application(client_max_size=2 * MAX_PROMPT_BYTES)
    app.router.add_post("/v1/chat/completions", handle)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return runner


async def _stream(engine: ModelThreads, body: Json, request: web.Request) -> web.StreamResponse:
    loop, heading = asyncio.get_running_loop(), _heading(body, "chat.completion.chunk")
    pieces: asyncio.Queue[str | None] = asyncio.Queue()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

    def listen(piece: str) -> None:
        loop.call_soon_threadsafe(pieces.put_nowait, piece)

    async def send(delta: Json, reason: str | None = None, **rest: Any) -> None:
        # Begun late, so that a refused prompt still gets its status code.
        if not response.prepared:
            await response.prepare(request)
            delta = {"role": "assistant", **delta}
        chunk = {**heading, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}], **rest}
        await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

    work = asyncio.create_task(engine.run(lambda model, waiter: chat(body, model, waiter, listen), _ignore))
    work.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        while (piece := await pieces.get()) is not None:
            await send({"content": piece})
        message, reason, usage = work.result()
        await send({"tool_calls": message["tool_calls"]} if "tool_calls" in message else {}, reason, usage=usage)
        await response.write(b"data: [DONE]\n\n")
    except ConnectionResetError:
        pass  # The client left, which is how it cancels.
    except ModelCallError as error:
        if not response.prepared:
            raise
        await response.write(f"data: {json.dumps(_error(error))}\n\n".encode())
    finally:
        work.cancel()
    return response


def _heading(body: Json, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": kind,
        "created": int(time.time()),
        "model": body.get("model"),
    }


def _error(cause: Exception | str) -> Json:
    if isinstance(cause, ModelCallError):
        cause = f"{cause.message}. {cause.hint}" if cause.hint else cause.message
    elif isinstance(cause, Exception):
        cause = f"this is not a Chat Completions request ({type(cause).__name__}: {cause})"
    return {"error": {"message": cause, "type": "invalid_request_error"}}


def _ignore(_: Event) -> None:
    """An HTTP client has nowhere to show notices."""
