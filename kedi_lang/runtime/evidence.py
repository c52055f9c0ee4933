"""What a model's confidence says about each capture: `decision_info` and `capture_decisions`."""

from __future__ import annotations

import inspect
import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple, Self, get_args, get_origin

from kedi_lang.calls.deciding import booleans_of, confidences_of
from kedi_lang.model.backends import THRESHOLD_SETTING
from kedi_lang.model.decisions import Rubric
from kedi_lang.model.events import CallRecord
from kedi_lang.model.identity import as_plain, described, digest, question_id
from kedi_lang.model.question import Question
from kedi_lang.runtime.call_sites import COLLECTORS, NOTEBOOK, CallSite
from kedi_lang.runtime.failures import SNIPPET_NAME
from kedi_lang.runtime.rendering import render_for_model
from kedi_lang.runtime.scope import Scope
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.syntax import nodes


class DecisionSource(NamedTuple):
    """Where the statement stands. Lines and columns count from 1."""

    path: str
    line: int
    column: int


@dataclass(frozen=True)
class DecisionInfo:
    """The evidence for one capture. A member that does not apply to it is `None`."""

    field_path: str
    """The capture's name."""
    model: str
    confidence: float
    """The model's probability for the value that the capture got."""
    probability: float | None
    """For a `bool`, the model's probability that it is true."""
    threshold: float | None
    comparator: str | None
    """`>` where a threshold decided the value."""
    distribution: Mapping[Any, float] | None = field(repr=False)
    """For a `bool`, the probability of each outcome."""
    rubric: tuple[str, ...] | None = field(repr=False)
    call_id: str = field(repr=False)
    """The same for all the captures of one call."""
    provider: str = field(repr=False)
    source: DecisionSource = field(repr=False)
    answers: Mapping[str, Any] = field(repr=False)
    """All the captures of the call, as they arrived."""
    inputs: Mapping[str, str] = field(repr=False)
    """The text that each `<name>` put into the prompt."""
    prompt_fingerprint: str = field(repr=False)
    request_fingerprint: str = field(repr=False)
    """Of all that the model was asked."""
    state_fingerprint: str = field(repr=False)
    """Of the substituted values."""
    criteria_fingerprint: str = field(repr=False)
    """Of the types that were asked for, with their descriptions."""
    config_fingerprint: str = field(repr=False)
    """Of the model, its settings and the threshold."""
    _has_computed_input: bool = field(repr=False)

    def matches_inputs(self, **values: Any) -> bool:
        """Whether these values would put the same text into the prompt. No model is called.

        Raises `ValueError` if the names are not those of `inputs`, or the prompt substitutes more than plain names.
        """
        if self._has_computed_input:
            raise ValueError(f"the prompt of {self.field_path} has a substitution that is not a plain <name>")
        if values.keys() != self.inputs.keys():
            raise ValueError(f"the inputs of {self.field_path} are {', '.join(self.inputs) or 'none'}")
        return all(render_for_model(value) == self.inputs[name] for name, value in values.items())


class Evidence:
    """That of one call."""

    record: CallRecord

    def __init__(self, site: CallSite) -> None:
        self._site, self._collectors = site, COLLECTORS.get()

    def wanted_of(self, question: Question) -> Question:
        return replace(question, wants_confidence=True, purpose=question.purpose._replace(rates_captures=True))

    def hand_over(self) -> None:
        """When the call has ended."""
        for collect in self._collectors:
            collect(tuple(self.by_capture.values()))

    def check_for(self, name: str, check: TypeCheck) -> TypeCheck:
        return EvidencedCheck(check.annotation, self, name)

    @cached_property
    def by_capture(self) -> dict[str, DecisionInfo]:
        question, answer, span = self.record.question, self.record.answer, self.record.place.span
        if question is None or question.output is None or answer is None or self.record.error is not None:
            return {}
        model, threshold = answer.model or question.model_name, question.settings.get(THRESHOLD_SETTING)
        booleans, description, source = booleans_of(question), described(question), self._site.source
        # Read anew, since the program may change the values that it was given.
        answers = question.values_in(answer.text) | {name: answer.values[name] for name in booleans}
        inputs, is_computed = self._inputs(question)
        shared: dict[str, Any] = {
            "model": model,
            "call_id": uuid.uuid4().hex,
            "provider": model.partition(":")[0] if ":" in model else question.backend.name,
            "source": DecisionSource(str(source.path or source.name), span.line, span.column + 1),
            "answers": MappingProxyType(answers),
            "inputs": MappingProxyType(inputs),
            "prompt_fingerprint": digest(question.text),
            "request_fingerprint": question_id(question),
            "state_fingerprint": _fingerprint([question.parts[at] for at in question.substituted]),
            "criteria_fingerprint": _fingerprint(question.output.json_schema),
            "config_fingerprint": _fingerprint([model, question.effort, description.get("settings")]),
            "_has_computed_input": is_computed,
        }
        confidences, found = confidences_of(answer), {}
        for name, annotation in question.output.fields.items():
            if (confidence := confidences.get(name)) is None:
                continue
            true = (confidence if answers[name] else round(1 - confidence, 6)) if name in booleans else None
            is_decided = true is not None and threshold is not None
            found[name] = DecisionInfo(
                field_path=name,
                confidence=confidence,
                probability=true,
                threshold=threshold if is_decided else None,
                comparator=">" if is_decided else None,
                distribution=None if true is None else MappingProxyType({True: true, False: round(1 - true, 6)}),
                rubric=_levels_of(annotation),
                **shared,
            )
        return found

    def _inputs(self, question: Question) -> tuple[dict[str, str], bool]:
        written = [part for part in self._site.text.parts if isinstance(part, nodes.Read | nodes.Call | nodes.Inline)]
        if len(written) != len(question.substituted):
            # A hook has edited the prompt.
            return {}, True
        pairs = zip(written, question.substituted, strict=True)
        inputs = {part.name.text: str(question.parts[at]) for part, at in pairs if isinstance(part, nodes.Read)}
        return inputs, bool(question.attachments) or not all(isinstance(part, nodes.Read) for part in written)


class EvidencedCheck(TypeCheck):
    """The type of a capture's name, which goes wherever the binding goes and is asked about each new value."""

    __slots__ = ("_evidence", "_name")

    def __init__(self, annotation: Any, evidence: Evidence, name: str) -> None:
        super().__init__(annotation)
        self._evidence: Evidence | None = evidence
        self._name = name
        # Without `exact`, no assignment skips `require`. Text keeps it, since it also says that a call is rendered.
        self.exact = str if self.exact is str else None

    def require(self, value: object, subject: str) -> None:
        super().require(value, subject)
        self._evidence = None

    def info_on(self, value: object) -> DecisionInfo | None:
        info = self._evidence and self._evidence.by_capture.get(self._name)
        return info if info and info.answers[self._name] == value else None


def decision_info(name: str) -> DecisionInfo | None:
    """The evidence for the capture `name`, from a program's Python or a notebook's cell. It waits for the answer.

    It is `None` if the model gives no confidence, no evidence was gathered, or the value has been reassigned or
    changed. An unknown name raises `NameError`. Outside a program, use `InteractiveSession.decision_info`.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        # Whatever runs a piece of embedded Python has its scope as an argument.
        if frame.f_code.co_name == SNIPPET_NAME and frame.f_back and "scope" in frame.f_back.f_locals:
            return info_in(frame.f_back.f_locals["scope"], name)
        for top in NOTEBOOK:
            if frame.f_globals is top.namespace and frame.f_code.co_name.startswith(("<module", "<cell")):
                return info_in(top, name)
    raise RuntimeError("decision_info works inside a Kedi program; outside one, use session.decision_info(name)")


def info_in(scope: Scope, name: str) -> DecisionInfo | None:
    value = scope[name]
    check = (owner := scope.owner(name)) is not None and owner.check_of(name)
    return check.info_on(value) if isinstance(check, EvidencedCheck) else None


class capture_decisions:
    """Gathers a `DecisionInfo` for each capture of the calls that start in a `with` block, as they finish.

    Outer blocks get them too. Claims add none, and leaving the block waits for no call.
    """

    def __init__(self) -> None:
        self._gathered: list[DecisionInfo] = []

    @property
    def decisions(self) -> tuple[DecisionInfo, ...]:
        """Those of the calls that have finished so far."""
        return tuple(self._gathered)

    def __enter__(self) -> Self:
        self._token = COLLECTORS.set((*COLLECTORS.get(), self._gathered.extend))
        return self

    def __exit__(self, *_: object) -> None:
        COLLECTORS.reset(self._token)


def _fingerprint(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True, default=as_plain))


def _levels_of(annotation: Any) -> tuple[str, ...] | None:
    metadata = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return next((tuple(one.levels) for one in metadata if isinstance(one, Rubric)), None)
