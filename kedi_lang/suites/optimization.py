"""Searches for the prefix that makes a span score best, with GEPA."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import UNSET, AgentState
from kedi_lang.model.call_errors import MissingExtraError
from kedi_lang.model.errors import KediError, KediExecutionError
from kedi_lang.model.events import Progress, Report
from kedi_lang.runtime.origin import Suite
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.session import Session
from kedi_lang.suites.asking import ask
from kedi_lang.suites.evals import Evaluation, ScoredRow
from kedi_lang.syntax import nodes

_ROWS_WORTH_SPLITTING = 4
# A small model rambles until its context is full, and then every call would have to read that prefix.
_LOCAL_TOKENS = 160


@dataclass(frozen=True, slots=True)
class OptimizerOptions:
    model: str | None = None
    reflection_model: str | None = None
    max_metric_calls: int = 100
    reflection_minibatch_size: int = 3
    model_max_tokens: int = 8000
    reflection_model_max_tokens: int = 32000
    max_validation_examples: int | None = None


class Optimized(NamedTuple):
    span: str
    prefix: str
    before: float
    after: float
    """Both on the validation rows."""
    validation_rows: int
    is_held_out: bool


class _Failed(BaseException):
    """Carries an error out through GEPA, which would log it and go on."""


def spans_of(definition: nodes.ProcedureDefinition) -> list[str]:
    inner = {
        id(node)
        for nested in nodes.walk(definition)
        if isinstance(nested, nodes.ProcedureDefinition) and nested is not definition
        for node in nodes.walk(nested)
    }
    return [
        node.name.text for node in nodes.walk(definition) if isinstance(node, nodes.Optimize) and id(node) not in inner
    ]


def suite_for(name: str, suites: Sequence[Suite]) -> Suite:
    for suite in reversed(suites):
        if suite.name == name and isinstance(node := suite.node, nodes.EvalSuite) and _has_training_data(node):
            return suite
    message = f"{name} cannot be optimized without an eval"
    raise KediExecutionError(message, hint=f"Add @eval: {name}: with a > data: block and a > metric: over it.")


def _has_training_data(suite: nodes.EvalSuite) -> bool:
    wanted = suite.metric and suite.metric.dataset and suite.metric.dataset.text
    return any(not dataset.held_out and dataset.name.text == wanted for dataset in suite.datasets)


def optimize_in_session(session: Session, name: str, options: OptimizerOptions) -> None:
    """The prefixes stay in force for the session, also when the procedure is defined again."""
    procedure = session.top.namespace.get(name)
    if not isinstance(procedure, Procedure) or not (spans := spans_of(procedure.definition.node)):
        raise KediExecutionError(
            f"there is no procedure {name} with a span to optimize", hint="Put its prompt under > optimize: NAME:"
        )
    suite, run = suite_for(name, session.top.suites), Run.within_current(session)

    def search() -> None:
        optimizer = Optimizer(procedure, suite, run, options)
        for result in (optimizer.optimize(span, None) for span in spans):
            rows = f"{result.validation_rows} {'held-out' if result.is_held_out else 'training'} rows"
            heading = f"{name}::{result.span}: {result.before:.4f} before and {result.after:.4f} after, on {rows}"
            run.cell.emit(Report(heading, ("prefix",), [(result.prefix or "(none scored better than no prefix)",)]))
            run.cell.serve()

    run.perform(search)


class Optimizer:
    """Serves GEPA as its adapter, for one procedure."""

    propose_new_texts = None

    def __init__(self, procedure: Procedure, suite: Suite, outer: Run, options: OptimizerOptions) -> None:
        self._procedure, self._suite, self._outer, self._options = procedure, suite, outer, options
        self._run = Run(outer.session, outer)
        if options.model:
            context = self._run.context
            self._run.context = context.called(context.agent, self._choice(options.model, options.model_max_tokens))
        self._evaluation = Evaluation(suite, self._run)
        self._prefixes = procedure.definition.origin.top.prefixes.setdefault(procedure.__name__, {})
        self._training = self._evaluation.dataset(held_out=False) or []
        if not self._training:
            raise suite.place().blame(
                KediExecutionError("there are no rows to train on", hint="Fill > data:."), outer.depth
            )
        held_out = (self._evaluation.dataset(held_out=True) or [])[: options.max_validation_examples]
        quarter = len(self._training) // 4 if len(self._training) >= _ROWS_WORTH_SPLITTING else None
        self._validation, self._is_held_out = held_out or self._training[:quarter], bool(held_out)
        self._scored = 0

    def optimize(self, span: str, checkpoints: Path | None) -> Optimized:
        """Leaves the best prefix in force."""
        try:
            from gepa.api import optimize
        except ImportError:
            raise MissingExtraError("optimization", "optimize") from None
        seed, self._scored = {span: self._prefixes.get(span, "")}, 0
        try:
            found: Any = optimize(
                seed_candidate=seed,
                trainset=self._training,
                valset=self._validation,
                adapter=self,  # type: ignore[arg-type]
                reflection_lm=self._reflect,  # type: ignore[arg-type]
                reflection_minibatch_size=self._options.reflection_minibatch_size,
                # Counted here, so that a resumed search gets the whole allowance again.
                stop_callbacks=[lambda state: self._scored >= self._options.max_metric_calls],
                run_dir=str(checkpoints) if checkpoints else None,
                logger=SimpleNamespace(log=lambda message: None),
                seed=0,
            )
        except _Failed as failed:
            raise failed.args[0] from None
        except Exception as error:
            if checkpoints is None:
                raise
            hint = "If its files are damaged or the data has changed, start again with --optimizer-fresh."
            raise KediError(f"the search in {checkpoints} failed: {error!r}", hint=hint) from None
        finally:
            self._report(span, finished=True)
        scores = found.val_aggregate_scores
        before = scores[found.candidates.index(seed) if seed in found.candidates else 0]
        self._prefixes[span] = found.candidates[found.best_idx][span]
        return Optimized(
            span, self._prefixes[span], before, scores[found.best_idx], len(self._validation), self._is_held_out
        )

    def training_score(self) -> float:
        return sum(one.score for one in self._score(self._training)) / len(self._training)

    def evaluate(self, batch: list[Any], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        kept = dict(self._prefixes)
        self._prefixes.update(candidate)
        try:
            with _carried_out():
                scored = self._score(batch)
        finally:
            self._prefixes.clear()
            self._prefixes.update(kept)
        self._scored += len(batch)
        self._report(next(iter(candidate)))
        traces = [_trace(one, *candidate.values()) for one in scored] if capture_traces else None
        return EvaluationBatch([one.feedback for one in scored], [one.score for one in scored], traces)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Any]:
        return dict.fromkeys(components_to_update, eval_batch.trajectories)

    def _score(self, rows: Sequence[Any]) -> list[ScoredRow]:
        return self._evaluation.score(rows, list(self._procedure.checks) or ["row"])

    def _reflect(self, prompt: str) -> str:
        chosen = self._choice(
            self._options.reflection_model or self._options.model, self._options.reflection_model_max_tokens
        )
        with _carried_out():
            return ask(self._outer, self._suite.place(), prompt, self._procedure.agent, chosen)

    def _choice(self, model: str | None, max_tokens: int) -> AgentState:
        active = settle(self._outer.configured().agent, self._procedure.agent, self._outer.context.agent).model
        is_local = (model or active or "local:").startswith("local:")
        return AgentState(
            model=model or UNSET, settings={"max_tokens": min(max_tokens, _LOCAL_TOKENS) if is_local else max_tokens}
        )

    def _report(self, span: str, *, finished: bool = False) -> None:
        most, label = self._options.max_metric_calls, f"optimizing {self._procedure.__name__}::{span}"
        self._run.cell.emit(Progress(label, min(self._scored, most), most, "scores", finished=finished))
        self._run.cell.serve()


@contextmanager
def _carried_out() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Failed(error) from None


def _trace(scored: ScoredRow, prefix: str) -> dict[str, str]:
    calls = sorted((call for call in scored.calls if call.question), key=lambda call: call.reached_at)
    prompts = [call.question.text.removeprefix(f"{prefix}\n\n") for call in calls if call.question]
    has_label = isinstance(scored.row, tuple) and len(scored.row) == 2
    notes = [
        f"Score {scored.score:g}.",
        f"Expected: {render(scored.row[1])}." if has_label else "",
        scored.feedback or "",
    ]
    return {
        "Inputs": "\n".join(prompts) or render(scored.row),
        "Generated Outputs": "\n".join(call.exchange[-1].text for call in calls if call.exchange),
        "Feedback": " ".join(filter(None, notes)),
    }
