"""Checks a request against what its backend can do, before any I/O and without importing an SDK."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kedi_lang.backends import BACKENDS, CAPABILITY_NAMES, HARNESS, BackendFacts
from kedi_lang.calls.budget import Budget
from kedi_lang.calls.errors import MissingAdapterCapabilityError, ModelCallError
from kedi_lang.calls.request import EMBEDDED_MODEL, Backend, Request
from kedi_lang.limits import MAX_PROMPT_BYTES
from kedi_lang.secrets import remember_setting_secrets


def facts_of(backend: Backend) -> BackendFacts:
    instance = backend.instance
    if instance is None:
        return BACKENDS[backend.name]
    declared = getattr(instance, "capabilities", None)
    met = frozenset(name for name in CAPABILITY_NAMES if getattr(declared, f"supports_{name}", None))
    return BackendFacts(instance.kind, met, frozenset(getattr(declared, "settings", ())))  # type: ignore[attr-defined]


def is_harness(backend: Backend) -> bool:
    return backend.kind == HARNESS


def changes_things(request: Request) -> bool:
    if request.mcp_servers or is_harness(request.backend):
        return True
    return bool(request.tools) and any(tool.risk != "read_only" for tool in request.tools)


def model_name(request: Request) -> str:
    """What usage, prices and cassettes call the request's model."""
    backend = request.backend
    if request.model:
        return request.model
    if backend.instance is None:
        return backend.name if is_harness(backend) else EMBEDDED_MODEL
    own = getattr(backend.instance, "default_model", lambda: None)()
    if own is None and hasattr(backend.instance, "generate") and not is_harness(backend):
        return EMBEDDED_MODEL
    # Pydantic AI, LangChain and DSPy each keep a model object's name somewhere else.
    names = (own, *(getattr(own, member, None) for member in ("model_id", "model_name", "model")))
    return next((name for name in names if isinstance(name, str)), backend.name)


def admit(request: Request, budgets: Sequence[Budget]) -> Request:
    """`request` as its backend takes it: without the settings of other backends."""
    facts = facts_of(request.backend)
    if request.settings:
        remember_setting_secrets(request.settings)
    if request.backend.name == "a2a":
        # The remote agent owns its model and tools.
        request = replace(request, model=None, effort=None, settings={}, tools=(), mcp_servers=())
    elif not facts.settings.issuperset(request.settings):
        request = replace(request, settings={k: v for k, v in request.settings.items() if k in facts.settings})
    for capability, reason in _needs(request, budgets):
        if capability not in facts.capabilities:
            raise _lacking(capability, reason, request.backend.name)
    if request.backend.name == "dspy" and any(server.transport != "stdio" for server in request.mcp_servers):
        raise MissingAdapterCapabilityError("mcp", "dspy", hint="It reaches MCP servers over stdio only.")
    check_size(request.instructions, request.parts)
    return request


def _needs(request: Request, budgets: Sequence[Budget]) -> Iterator[tuple[str, str]]:
    for capability in sorted(request.requires):
        yield capability, "> requires:"
    if request.output is not None:
        yield "structured_output", "a capture or claim"
    if request.tools:
        yield "tool_registration", "a tool"
    if request.mcp_servers:
        yield "mcp", "> mcp:"
    if request.model:
        yield "model_override", "> model:"
    if request.effort:
        yield "effort", "> effort:"
    if request.history is not None:
        yield "stateful_history", "> history:"
    for budget in budgets:
        limits = budget.limits
        if (limits.request_limit, limits.token_limit, limits.cost_limit) != (None, None, None):
            yield "request_budget", "a budget"
        if limits.tool_attempt_limit is not None:
            yield "tool_attempt_budget", "tool_attempt_limit"


def _lacking(capability: str, reason: str, backend: str) -> MissingAdapterCapabilityError:
    able = ", ".join(name for name, facts in BACKENDS.items() if capability in facts.capabilities)
    advice = f"These backends have it: {able}." if able else "No built-in backend has it."
    return MissingAdapterCapabilityError(capability, backend, hint=f"It is needed by {reason.rstrip(':')}. {advice}")


def check_size(instructions: str | None, parts: Iterable[object]) -> None:
    texts = [instructions or "", *[part for part in parts if isinstance(part, str)]]
    # A character takes one to four bytes, so only a prompt near the limit is encoded to be measured.
    if 4 * (size := sum(map(len, texts))) > MAX_PROMPT_BYTES:
        if size <= MAX_PROMPT_BYTES:
            size = sum(len(text.encode(errors="replace")) for text in texts)
        if size > MAX_PROMPT_BYTES:
            raise ModelCallError(
                f"the prompt is {size / 1e6:.1f} MB, past the limit of {MAX_PROMPT_BYTES // 1_000_000} MB",
                hint="Send less, or make one call a row with .map().",
            )
