"""Puts a profile, its card and its guards together as a web server."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, SecurityRequirement, StringList
from a2a.utils.constants import PROTOCOL_VERSION_CURRENT
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.routing import Route

from kedi_lang.adapters.a2a import structured
from kedi_lang.calls.schema_checker import SchemaChecker
from kedi_lang.serving.access import Access
from kedi_lang.serving.dispatch import Dispatcher
from kedi_lang.serving.executor import NewTasksOnly, ProfileExecutor
from kedi_lang.serving.limits import Limits
from kedi_lang.serving.memory import BoundedTaskStore
from kedi_lang.serving.profile import ServedProfile
from kedi_lang.version import __version__

_SECONDS_TO_FINISH = 2


def server_for(profile: ServedProfile, url: str, rpc_path: str, access: Access, limits: Limits) -> uvicorn.Server:
    """`url` is the base that callers use. The server closes `profile` when it stops."""
    card = _card(profile, url.rstrip("/") + rpc_path, access)
    tasks = BoundedTaskStore(limits.max_tasks_per_principal)
    checker = SchemaChecker()
    executor = ProfileExecutor(profile, limits, tasks, checker)
    handler = DefaultRequestHandler(executor, tasks, card, request_context_builder=NewTasksOnly())

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await handler.aclose()
        # Here, because uvicorn ends the process by the signal that stopped it.
        await asyncio.to_thread(profile.close)
        await asyncio.to_thread(checker.close)

    application = Starlette(
        routes=[
            *create_agent_card_routes(card),
            Route(rpc_path, Dispatcher(handler).handle_requests, methods=["POST"]),
        ],
        middleware=[Middleware(AuthenticationMiddleware, backend=access, on_error=access.refusal)],
        lifespan=lifespan,
        max_body_size=limits.max_request_bytes,
    )
    return uvicorn.Server(uvicorn.Config(application, log_config=None, timeout_graceful_shutdown=_SECONDS_TO_FINISH))


def _card(profile: ServedProfile, url: str, access: Access) -> AgentCard:
    schemes = access.declaration()
    interface = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=PROTOCOL_VERSION_CURRENT)
    extensions = [structured.declaration()] if profile.gives_json else []
    return AgentCard(
        name=profile.name,
        description=profile.description,
        version=__version__,
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(streaming=True, extensions=extensions),
        security_schemes=schemes,
        security_requirements=[SecurityRequirement(schemes={name: StringList()}) for name in schemes],
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain", *([structured.MEDIA_TYPE] if profile.gives_json else [])],
        skills=[AgentSkill(id=profile.name, name=profile.name, description=profile.description, tags=["kedi"])],
    )
