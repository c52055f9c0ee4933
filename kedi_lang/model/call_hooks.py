"""Runs the hooks of one model call, and notes what they decide. Its methods block, so they need a worker thread."""

from __future__ import annotations

import copy
import itertools
import json
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, NamedTuple

from kedi_lang.model import hook_events as events
from kedi_lang.model.backends import HOOK_EVENTS, PROMPT_EVENT
from kedi_lang.model.call_errors import HookExecutionError, SharedCallError
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.hooks import Hook, HookChange, Subagent, binding, in_force
from kedi_lang.model.secrets import redact, redact_within
from kedi_lang.model.user_functions import cause_of, finished, kind_and_message

Json = dict[str, Any]
Perform = Callable[[Callable[[], Any]], Any]

_NOT_FACTS = ("event", "through", "edit", "deny")
_in_handler: ContextVar[bool] = ContextVar("kedi_in_hook", default=False)


class _Decided(NamedTuple):
    """An event whose hooks have a say."""

    event: type[events.HookEvent]
    decision: type[events.Decision]
    subject: str
    """The member of both that an edit replaces."""


_DECIDED = {
    PROMPT_EVENT: _Decided(events.UserPromptSubmitEvent, events.UserPromptSubmitDecision, "content"),
    "pre_tool_use": _Decided(events.PreToolUseEvent, events.PreToolUseDecision, "arguments"),
}


class CallHooks:
    def __init__(
        self,
        changes: Sequence[HookChange],
        backend_name: str,
        adapter: object,
        *,
        of_capabilities: Mapping[str, Sequence[HookChange]] | None = None,
        profile: str | None = None,
        caller: CallHooks | None = None,
        perform: Perform = lambda work: work(),
    ) -> None:
        """`caller` belongs to the call whose tool or subagent makes this one. `perform` runs a handler in the run."""
        self._listed = in_force(changes)
        self._of_capabilities = {name: _hooks(in_force(own)) for name, own in (of_capabilities or {}).items()}
        registered: Sequence[Hook] = getattr(adapter, "registered_hooks", ())
        handler = getattr(adapter, "hook_handler", None)
        self._adapters = [*(Hook(event, handler) for event in HOOK_EVENTS if handler), *registered]
        named = [*registered, *_hooks(self._listed), *itertools.chain(*self._of_capabilities.values())]
        self.names_tool_events = any(hook.event != PROMPT_EVENT for hook in named)
        self._events = {hook.event for hook in (*self._adapters, *named)}
        self._lineage = [one for one in self._listed if isinstance(one, Subagent)]
        self._caller, self._perform, self._numbers = caller, perform, itertools.count(1)
        self._run: Json = {"run_id": uuid.uuid4().hex, "parent_run_id": caller and caller._run["run_id"]}
        agent = self._lineage[-1].name if self._lineage else None
        self._who: Json = {"adapter_shortname": backend_name, "agent_name": agent, "profile_name": profile}
        self.rulings: list[Json] = []
        """Each tool call of this call and each step of its subagents, with what this call's hooks made of it."""

    @property
    def run_id(self) -> str:
        return str(self._run["run_id"])

    @property
    def is_needed(self) -> bool:
        return not _in_handler.get() and bool(self._events or (self._caller and self._lineage))

    @property
    def sees_prompts(self) -> bool:
        return PROMPT_EVENT in self._events or bool(self._caller and self._lineage)

    @property
    def prompt_handlers(self) -> list[Callable[..., Any]]:
        return [hook.handler for hook in self._chain(PROMPT_EVENT, self._listed)]

    def decide(self, event: str, facts: Json, **unkept: Any) -> Json:
        """Gives `{}`, `{"edit": value}` or `{"deny": reason}`. `unkept` are members that JSON cannot hold."""
        facts, capability = self._who | facts, _capability(facts)
        chain = self._chain(event, self._listed, capability)
        verdicts = self._verdicts(chain, event, facts | unkept)
        asked = self.ruling(event, facts)
        if event != PROMPT_EVENT:
            self.rulings.append(redact_within(asked | verdicts[-1]))
        self._note_above(asked, verdicts)
        return verdicts[-1]

    def ruling(self, event: str, facts: Json) -> Json:
        """On a step of this call that no hook has edited or denied."""
        return {"event": event, **{name: value for name, value in (self._who | facts).items() if value is not None}}

    def uphold(self, rulings: Sequence[Json] | None, *, has_subagents: bool) -> bool:
        """Whether the hooks decide now as they did for a kept answer. `None` if it was made without any."""
        if rulings is None:
            has_a_say = "pre_tool_use" in self._events or (has_subagents and PROMPT_EVENT in self._events)
            # The call above would be kept with a gap in its rulings.
            return not (has_a_say or (self._caller and self._lineage))
        checked = []
        for ruling in rulings:
            event, facts = ruling["event"], {k: v for k, v in ruling.items() if k not in _NOT_FACTS}
            shares_adapter = facts["adapter_shortname"] == self._who["adapter_shortname"]
            if "through" in ruling:
                chain = self._chain(event, binding(self._listed), ruling["through"], with_adapter=shares_adapter)
            else:
                chain = self._chain(event, self._listed, _capability(facts))
            unkept: Json = {"media": (), "attachments": {}} if event == PROMPT_EVENT else {"tool_call_id": ""}
            verdicts = self._verdicts(chain, event, facts | unkept | {"is_replay": True})
            if redact_within(verdicts[-1]) != {name: ruling[name] for name in ("edit", "deny") if name in ruling}:
                return False
            checked.append(({"event": event, **facts}, verdicts, shares_adapter))
        self.rulings += rulings
        for step in checked:
            self._note_above(*step)
        return True

    def returned(self, facts: Json, result: Any, attempt: int = 1) -> None:
        try:
            self._tell(events.PostToolUseEvent, facts, result=result)
        except HookExecutionError:
            self.undelivered(facts, result, attempt, "post_hook")
            raise

    def failed(self, facts: Json, kind: str, message: str, seconds: float, *, interrupted: bool = False) -> None:
        told = {"error_type": kind, "error_message": redact(message), "duration_seconds": seconds}
        self._tell(events.PostToolUseFailureEvent, facts, interrupted=interrupted, **told)

    def undelivered(self, facts: Json, result: Any, attempt: int, stage: Any) -> None:
        call = events.FinishedToolCall(
            tool_call_id=facts["tool_call_id"], attempt=attempt, failure_stage=stage, output=result
        )
        self._tell(events.PostToolResultFailureEvent, facts, tool_call=call)

    def _note_above(self, asked: Json, verdicts: Sequence[Json], with_adapter: bool = True) -> None:
        """Each agent above notes how things stood after the hooks that came from it, which run first."""
        ancestor, places = self._caller, [at for at, one in enumerate(self._listed) if isinstance(one, Subagent)]
        while ancestor is not None:
            if (depth := len(ancestor._lineage)) < len(places):
                inherited = self._chain(asked["event"], self._listed[: places[depth]], with_adapter=with_adapter)
                way = {"through": self._lineage[depth].capability or ""}
                ancestor.rulings.append(redact_within(asked | way | verdicts[min(len(inherited), len(verdicts) - 1)]))
            ancestor = ancestor._caller

    def _chain(
        self, event: str, listed: Iterable[Hook | Subagent], capability: str = "", *, with_adapter: bool = True
    ) -> list[Hook]:
        hooks = (*(self._adapters if with_adapter else ()), *_hooks(listed), *self._of_capabilities.get(capability, ()))
        return [hook for hook in hooks if hook.event == event]

    def _verdicts(self, chain: Sequence[Hook], event: str, facts: Json) -> list[Json]:
        """How things stand before the first hook and after each one."""
        kind, decision_kind, subject = _DECIDED[event]
        verdicts: list[Json] = [{}]
        stamp = self._stamp() if chain else {}
        for hook in chain:
            value = verdicts[-1].get("edit", facts[subject])
            decision = self._answer(hook, kind(**stamp, **_read_only(facts | {subject: value})), decision_kind)
            if decision is not None and decision.action == "deny":
                return [*verdicts, {"deny": decision.reason or "no reason given"}]
            if decision is not None and decision.action == "edit":
                value = _plain(getattr(decision, subject))
            verdicts.append({} if value == facts[subject] else {"edit": value})
        return verdicts

    def _tell(self, kind: type[events.HookEvent], facts: Json, **more: Any) -> None:
        if chain := self._chain(kind.event, self._listed, _capability(facts)):
            stamp = self._stamp() | self._who
            for hook in chain:
                self._answer(hook, kind(**stamp, **_read_only(facts), **more), None)

    def _stamp(self) -> Json:
        return {**self._run, "sequence": next(self._numbers)}

    def _answer(self, hook: Hook, event: events.HookEvent, wanted: type[events.Decision] | None) -> Any:
        who = f"the {event.event} hook {getattr(hook.handler, '__name__', type(hook.handler).__name__)}"

        def work() -> Any:
            return finished(hook.handler(event))

        token = _in_handler.set(True)
        try:
            # An interrupted run starts no more work of its own.
            answer = work() if getattr(event, "interrupted", False) else self._perform(work)
        except SharedCallError:
            raise
        except Exception as error:
            raise _failure(who, error) from None
        finally:
            _in_handler.reset(token)
        if answer is not None and not (wanted and isinstance(answer, wanted)):
            hint = f"Return None or a kedi.{wanted.__name__}." if wanted else "Return None: it can only watch."
            raise HookExecutionError(f"{who} returned {answer!r:.80}", hint=hint)
        return answer


def tool_facts(
    name: str, arguments: Mapping[str, Any], origin: str, metadata: Json, description: str = "", alias: str = ""
) -> Json:
    """What the events of a tool call say of it, but for its id."""
    return {
        "tool_name": name,
        "native_tool_name": alias or name,
        "description": description,
        "arguments": dict(arguments),
        "metadata": metadata,
        "origin": origin,
    }


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def _hooks(listed: Iterable[Hook | Subagent]) -> list[Hook]:
    return [one for one in listed if isinstance(one, Hook)]


def _capability(facts: Json) -> str:
    return str(facts.get("metadata", {}).get("capability", ""))


def _read_only(facts: Json) -> Json:
    """Copies, so that no hook changes a call but by its decision."""
    return {k: MappingProxyType(copy.deepcopy(v)) if isinstance(v, dict) else v for k, v in facts.items()}


def _plain(value: Any) -> Any:
    from kedi_lang.model.loose_json import json_text

    return value if isinstance(value, str) else json.loads(json_text(value))


def _failure(who: str, error: Exception) -> HookExecutionError:
    kind, said = kind_and_message(error)
    hint = "Mend the hook. To refuse a prompt or a tool call, return a decision's deny(reason)."
    failure = HookExecutionError(f"{who} raised {kind}: {said}", hint=hint, original=cause_of(error))
    if isinstance(error, KediExecutionError):
        failure.frames, failure.python_traces, failure.traced_depth = (
            error.frames,
            error.python_traces,
            error.traced_depth,
        )
    return failure
