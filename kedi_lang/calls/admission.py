"""Checks a question against what its backend can do, before any I/O and without importing an SDK."""

from __future__ import annotations

from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import replace

from kedi_lang.calls.budget import Budget
from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.backends import BACKENDS, CAPABILITY_NAMES, RETRIES_SETTING, BackendFacts
from kedi_lang.model.call_errors import MissingAdapterCapabilityError, ModelCallError, SharedCallError
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.limits import MAX_PROMPT_BYTES
from kedi_lang.model.question import EMBEDDED_MODEL, USUAL_RECOVERY, Answer, Backend, Question
from kedi_lang.model.secrets import remember_setting_secrets
from kedi_lang.model.size_limits import SizeLimits

_TO_CITE = "Put the text in as <name> or <<name>>. A picture or a PDF has no text: transcribe it in an earlier call."


def facts_of(backend: Backend) -> BackendFacts:
    instance = backend.instance
    if instance is None:
        return BACKENDS[backend.name]
    declared = getattr(instance, "capabilities", None)
    met = frozenset(name for name in CAPABILITY_NAMES if getattr(declared, f"supports_{name}", None))
    return BackendFacts(instance.kind, met, frozenset(getattr(declared, "settings", ())))  # type: ignore[attr-defined]


def admit(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    """Passes `question` on as its backend takes it: without the settings of other backends."""
    facts = facts_of(question.backend)
    if question.settings:
        remember_setting_secrets(question.settings)
    if question.settings or question.backend.instance is not None:
        question = _with_limits(question)
    if question.backend.name == "a2a":
        # The remote agent owns its model and tools.
        question = replace(
            question, model=None, effort=None, settings={}, tools=(), mcp_servers=(), recovery=USUAL_RECOVERY
        )
        context.channel.call.model = question.model_name
    elif not facts.settings.issuperset(question.settings):
        question = replace(question, settings={k: v for k, v in question.settings.items() if k in facts.settings})
    for capability, reason in _needs(question, context.budgets):
        if capability not in facts.capabilities:
            raise _lacking(capability, reason, question.backend.name)
    if question.backend.name == "dspy" and any(server.transport != "stdio" for server in question.mcp_servers):
        raise MissingAdapterCapabilityError("mcp", "dspy", hint="It reaches MCP servers over stdio only.")
    if question.recovery.backups and question.model is None and question.model_name == EMBEDDED_MODEL:
        raise SharedCallError("> fallback: has no model to fall back from", hint="Name the first one with > model:.")
    if question.output is not None and question.output.cites and not any(map(str.strip, question.quotable)):
        raise ModelCallError("Cited needs a text to quote, and this prompt substitutes none", hint=_TO_CITE)
    if question.recovery.retries is None and question.backend.instance is not None:
        retries = checked_retries(getattr(question.backend.instance, RETRIES_SETTING, None))
        question = replace(question, recovery=question.recovery._replace(retries=retries))
    if 4 * (len(question.text) + len(question.instructions or "")) > MAX_PROMPT_BYTES:
        check_size(question.instructions, question.parts)
    if question.attachments:
        check_size(question.instructions, [*question.parts, *(one.content for one in question.attachments)])
    return ask(question, context)


def _with_limits(question: Question) -> Question:
    limits = SizeLimits.of(
        {"media_limit": getattr(question.backend.instance, "media_limit", None), **question.settings}
    )
    return replace(question, limits=limits) if any(limits) else question


def _needs(question: Question, budgets: Sequence[Budget]) -> Iterator[tuple[str, str]]:
    for capability in sorted(question.requires):
        yield capability, "> requires:"
    if question.output is not None:
        yield "structured_output", "a capture or claim"
    if question.tools:
        yield "tool_registration", "a tool"
    if question.mcp_servers:
        yield "mcp", "> mcp:"
    if question.hooks and question.hooks.names_tool_events and (question.backend.is_harness or question.mcp_servers):
        yield "tool_hooks", "a hook on a tool's events"
    if question.model:
        yield "model_override", "> model:"
    if question.recovery.backups:
        yield "fallback", "> fallback:"
    if question.effort:
        yield "effort", "> effort:"
    if question.history is not None:
        yield "stateful_history", "> history:"
    for budget in budgets:
        limits = budget.limits
        if (limits.request_limit, limits.token_limit, limits.cost_limit) != (None, None, None):
            yield "request_budget", "a budget"
        if limits.tool_attempt_limit is not None:
            yield "tool_attempt_budget", "tool_attempt_limit"


def require(capability: str, reason: str, backend: Backend) -> None:
    if capability not in facts_of(backend).capabilities:
        raise _lacking(capability, reason, backend.name)


def _lacking(capability: str, reason: str, backend: str) -> MissingAdapterCapabilityError:
    able = ", ".join(name for name, facts in BACKENDS.items() if capability in facts.capabilities)
    advice = f"These backends have it: {able}." if able else "No built-in backend has it."
    return MissingAdapterCapabilityError(capability, backend, hint=f"It is needed by {reason.rstrip(':')}. {advice}")


def checked_retries(retries: object) -> int | None:
    if retries is None or (type(retries) is int and retries >= 0):
        return retries
    raise ConfigurationError(f"{RETRIES_SETTING} cannot be {retries!r}", hint="Give a whole number, zero or more.")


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
