"""Turns the runtime's operations into spans and metrics."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from opentelemetry import context as otel_context
from opentelemetry import trace

from kedi_lang.calls.context import CallContext
from kedi_lang.model.events import CallRecord
from kedi_lang.model.identity import Json, portable_name
from kedi_lang.model.parked import Parked
from kedi_lang.model.question import Question
from kedi_lang.model.secrets import remember_environment_secrets, remember_setting_secrets
from kedi_lang.model.usage import NO_USAGE, Usage
from kedi_lang.model.watching import Kind, Operation
from kedi_lang.observing.capturing import Capturing, finish_reason, harmless, without_login
from kedi_lang.observing.meters import TOKENS, Meters
from kedi_lang.observing.options import TelemetryOptions
from kedi_lang.observing.outcomes import is_news, outcome_of
from kedi_lang.version import __version__

Ending: TypeAlias = Callable[[], None]

_PROVIDER = re.compile(r"([\w-]+)[:/](.+)")
_STANDARD_PROVIDERS = {
    **dict.fromkeys(("openai-chat", "openai-responses"), "openai"),
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_WITH_CONTENT = ("call", "request", "tool")
_innermost: ContextVar[Kind | None] = ContextVar("kedi_span", default=None)


class Tracing:
    """A watcher. A span is current while its operation lasts, and threads, fibers and tasks inherit that."""

    def __init__(self, options: TelemetryOptions) -> None:
        self._options, self._capturing, self._meters = options, Capturing(options), Meters(options)
        self._runtime, self._agent, self._artifacts = (
            trace.get_tracer(f"kedi.{scope}", __version__, options.tracer_provider)
            for scope in ("runtime", "agent", "artifacts")
        )
        self._counted: dict[CallRecord, Usage] = {}
        """For each call of a batch that is under way, what it has used outside the batch."""
        self._beginners: dict[Kind, Callable[[Operation], Ending | None]] = {}
        if options.runtime_detail != "off":
            self._beginners |= {"program": self._program, "parse": self._stage, "compile": self._stage}
            self._beginners |= {"procedure": self._procedure, "job": self._job, "row": self._row}
        if options.runtime_detail == "detailed":
            self._beginners["python"] = self._python
        if options.agent_enabled:
            self._beginners |= {"call": self._call, "request": self._request}
            self._beginners |= {"tool": self._tool, "approval": self._approval}
        if options.artifacts_enabled:
            self._beginners["artifact"] = self._artifact
        if options.instrument_httpx:
            self._beginners["http"] = self._http

    def __call__(self, operation: Operation) -> Ending | None:
        begin = self._beginners.get(operation.kind)
        return None if begin is None else begin(operation)

    def _program(self, operation: Operation) -> Ending:
        source = operation.subject
        path = {"code.file.path": str(source.path)} if source.path and self._options.capture_source_paths else {}
        return self._run(operation, f"kedi run {self._capturing.file_name(source.name)}", "run_program", path)

    def _stage(self, operation: Operation) -> Ending:
        name = f"{operation.kind} {self._capturing.file_name(operation.subject.name)}"
        return self._span(self._runtime, operation, name, f"{operation.kind}_program")

    def _procedure(self, operation: Operation) -> Ending | None:
        """One that Python calls is a run, so that its calls have a common root."""
        name, endings = operation.subject, []
        if _innermost.get() is None:
            endings.append(self._run(operation, f"kedi run {name}", "run_program", {}))
        if self._options.runtime_detail == "detailed":
            known = {"code.function.name": name}
            endings.append(self._span(self._runtime, operation, f"call {name}", "call_procedure", known))
        return partial(_end_all, endings) if endings else None

    def _job(self, operation: Operation) -> Ending | None:
        """The rounds of a job are jobs too, and need no spans of their own."""
        is_round = _innermost.get() == "job"
        return None if is_round else self._run(operation, f"kedi map {operation.subject}", "run_job", {})

    def _row(self, operation: Operation) -> Ending:
        return self._span(self._runtime, operation, "row", "run_row", {"kedi.row.position": operation.subject})

    def _python(self, operation: Operation) -> Ending:
        place = partial(self._capturing.place, operation.subject, is_python=True)
        return self._span(self._runtime, operation, "run python", "run_python", later=lambda _: place())

    def _run(self, operation: Operation, name: str, kind: str, known: Json) -> Ending:
        def count(seconds: float) -> Json:
            self._count("kedi.run.count", "kedi.run.duration", seconds, operation, {"kedi.operation.name": kind})
            return {}

        return self._span(self._runtime, operation, name, kind, known, count)

    def _call(self, operation: Operation) -> Ending:
        question: Question = operation.subject[0]
        context: CallContext = operation.subject[1]
        record = context.channel.call
        remember_setting_secrets(question.settings)
        agent = record.profile or "default"
        labels = {"gen_ai.agent.name": agent, "kedi.adapter": question.backend.name, **_model_of(question.model_name)}
        known = {"gen_ai.operation.name": "invoke_agent", "kedi.run.id": record.run_id, **labels}
        if context.batch is not None:
            self._counted[record] = NO_USAGE

        def finish(seconds: float) -> Json:
            live = self._counted.pop(record, None)
            found = self._capturing.place(record.place) | {"kedi.call.kind": str(question.kind)}
            if not is_news(operation, context):
                return found
            if live is not None and record.usage.total_tokens > live.total_tokens:
                self._batched_requests(operation, record, live)
            source = {"kedi.answer.source": record.provenance}
            self._count("kedi.agent.invocations", "kedi.agent.duration", seconds, operation, labels | source)
            # Not under the standard names, by which a dashboard would add them to those of the requests.
            paid = {"kedi.usage.input_tokens": record.usage.input_tokens, "kedi.usage.cost": record.usage.cost}
            paid |= {"kedi.usage.output_tokens": record.usage.output_tokens, "kedi.usage.requests": record.requests}
            return found | source | paid | self._capturing.exchange(question, [question.asked], operation.result)

        name = f"{agent} run" if record.is_subagent else f"agent {agent}"
        return self._span(self._agent, operation, name, "run_agent", known, finish)

    def _request(self, operation: Operation) -> Ending | None:
        question, record = operation.subject[0], operation.subject[1].channel.call
        if question.backend.name == "pydantic" and not self._options.instrument_pydantic_ai:
            return partial(self._note_live, operation, record)
        labels = {"gen_ai.operation.name": "chat", **_model_of(question.model_name)}

        def finish(seconds: float) -> Json:
            self._note_live(operation, record)
            self._meters.record("gen_ai.client.operation.duration", seconds, _plain(labels | _error_type(operation)))
            reply = operation.result
            reasons = {"gen_ai.response.finish_reasons": reply and [finish_reason(reply)]}
            return self._tokens(_usage_of(operation), labels) | reasons | self._capturing.request(question, reply)

        return self._chat(operation, labels, finish)

    def _batched_requests(self, call: Operation, record: CallRecord, live: Usage) -> None:
        """They were never sent from here, so one span stands for them when their replies have come."""
        labels, used = {"gen_ai.operation.name": "chat", **_model_of(record.model)}, record.usage
        usage = Usage(used.input_tokens - live.input_tokens, used.output_tokens - live.output_tokens)
        self._chat(call, labels, lambda _: self._tokens(usage, labels) | {"kedi.batch": True})()

    def _note_live(self, request: Operation, record: CallRecord) -> None:
        if record in self._counted:
            self._counted[record] += _usage_of(request)

    def _chat(self, operation: Operation, labels: Json, finish: Callable[[float], Json]) -> Ending:
        name = f"chat {labels['gen_ai.request.model']}"
        return self._span(self._agent, operation, name, "chat", labels, finish, trace.SpanKind.CLIENT)

    def _tokens(self, usage: Usage, labels: Json) -> Json:
        if not usage.total_tokens:
            return {}
        for kind, count in (("input", usage.input_tokens), ("output", usage.output_tokens)):
            self._meters.record(TOKENS, count, _plain(labels | {"gen_ai.token.type": kind}))
        return {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_input_tokens or None,
        }

    def _http(self, operation: Operation) -> Ending:
        url = without_login(str(operation.subject))
        known = {"http.request.method": "POST", "url.full": url, "server.address": urlsplit(url).hostname}

        def finish(_: float) -> Json:
            status = getattr(operation.result, "status_code", None) or getattr(operation.result, "status", None)
            if status is not None and status >= 400:
                trace.get_current_span().set_status(trace.StatusCode.ERROR)
                return {"http.response.status_code": status, "error.type": str(status), "kedi.outcome": "failed"}
            return {"http.response.status_code": status}

        return self._span(self._agent, operation, "POST", "http_request", known, finish, trace.SpanKind.CLIENT)

    def _tool(self, operation: Operation) -> Ending:
        name, arguments = operation.subject
        labels = {"gen_ai.tool.name": name}

        def finish(seconds: float) -> Json:
            self._count("kedi.tool.calls", "kedi.tool.duration", seconds, operation, labels)
            return self._capturing.tool_call(arguments, operation.result)

        known = {"gen_ai.operation.name": "execute_tool", **labels}
        return self._span(self._agent, operation, f"call {name}", "call_tool", known, finish)

    def _approval(self, operation: Operation) -> Ending | None:
        if (request := operation.subject).risk == "read_only":
            return None

        def finish(_: float) -> Json:
            return {"kedi.approval.decision": operation.result and operation.result.action}

        known = {"gen_ai.tool.name": request.tool_name, "kedi.tool.risk": request.risk}
        return self._span(
            self._agent, operation, f"await approval {request.tool_name}", "await_approval", known, finish
        )

    def _artifact(self, operation: Operation) -> Ending:
        def finish(_: float) -> Json:
            stored = operation.result
            return {"kedi.artifact.kind": stored.kind, "kedi.artifact.bytes": stored.body.size} if stored else {}

        known = {"gen_ai.tool.name": operation.subject}
        return self._span(self._artifacts, operation, "store artifact", "store_artifact", known, finish)

    def _count(self, counter: str, histogram: str, seconds: float, operation: Operation, labels: Json) -> None:
        labels = _plain(labels | {"kedi.outcome": _outcome(operation)})
        self._meters.record(counter, 1, labels)
        self._meters.record(histogram, seconds, labels)

    def _span(
        self,
        tracer: trace.Tracer,
        operation: Operation,
        name: str,
        operation_name: str,
        known: Json | None = None,
        later: Callable[[float], Json] | None = None,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    ) -> Ending:
        """`later` is given the seconds that it took, and gives more attributes."""
        if _innermost.get() is None:
            remember_environment_secrets()
        attributes = _plain({"kedi.operation.name": operation_name, **(known or {})})
        span, began = tracer.start_span(harmless(name), kind=kind, attributes=attributes), time.perf_counter()
        attached, token = otel_context.attach(trace.set_span_in_context(span)), _innermost.set(operation.kind)

        def end() -> None:
            try:
                outcome = _outcome(operation)
                if outcome == "failed" or (self._options.capture_content and operation.kind in _WITH_CONTENT):
                    # The program may have set a key since it began.
                    remember_environment_secrets()
                found = later(time.perf_counter() - began) if later else {}
                span.set_attributes(_plain({"kedi.outcome": outcome, **_error_type(operation), **found}))
                if outcome == "failed" and operation.error is not None:
                    span.set_status(trace.StatusCode.ERROR)
                    about = {"exception.type": _error_type(operation)["error.type"]}
                    span.add_event("exception", _plain(about | self._capturing.exception(operation.error)))
            finally:
                _innermost.reset(token)
                otel_context.detach(attached)
                span.end()

        return end


def _end_all(endings: list[Ending]) -> None:
    for ending in reversed(endings):
        ending()


def _plain(attributes: Json) -> dict[str, Any]:
    """All that is reported passes here, and loses its keys."""
    return {k: harmless(v) if isinstance(v, str) else v for k, v in attributes.items() if v is not None}


def _outcome(operation: Operation) -> str:
    return "parked" if isinstance(operation.error, Parked) else outcome_of(operation.error)


def _error_type(operation: Operation) -> Json:
    error = operation.error
    return {"error.type": getattr(error, "cause_name", type(error).__name__)} if isinstance(error, Exception) else {}


def _usage_of(request: Operation) -> Usage:
    """A reply that was refused or cut short is charged too."""
    usage = getattr(request.result or request.error, "usage", None)
    return usage if isinstance(usage, Usage) else NO_USAGE


def _model_of(name: str) -> Json:
    parts = _PROVIDER.fullmatch(name := portable_name(name))
    provider = parts and _STANDARD_PROVIDERS.get(parts[1], parts[1])
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": parts[2] if parts else name}
