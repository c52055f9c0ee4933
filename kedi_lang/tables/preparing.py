"""What every kind of job does to its run before the first row."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from kedi_lang.calls.throttle import Throttle
from kedi_lang.model.events import CallRecord, Caution
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.types.checks import describe
from kedi_lang.tables.inputs import NOT_BY_KEYWORD, Caller, parameters_of
from kedi_lang.tables.survey import Survey

_NOT_AFRESH = (
    "resume=False did not ask again, because the cassette has these answers. Use its refresh mode: "
    '%kedi cassette PATH --refresh, or cassette_mode="refresh".'
)


def prepare(run: Run, caller: Caller, options: MapOptions) -> Survey:
    """Puts the job's limits in force, and gives the survey of what its rows will run."""
    function, outer = caller.function, None if run.context.row is None else run.context.throttle
    throttle = Throttle(options.concurrency, rpm=options.rpm, tpm=options.tpm, outer=outer, name=function.__name__)
    run.context = run.context._replace(throttle=throttle)
    survey = Survey([function, *caller.constants.values()], run.session)
    for warning in (*survey.check_for_outdated_types(function), *_mistaken_options(caller, options)):
        run.cell.emit(Caution(warning))
    if not options.resume:
        run.context = run.context.told(partial(_warn_if_replayed, run))
    return survey


def _mistaken_options(caller: Caller, options: MapOptions) -> Iterator[str]:
    """No refusal, since the first release took them."""
    unfilled = parameters_of(caller.function).keys() - {*caller.names, *caller.constants}
    for name, default in (("resume", True), ("rpm", None), ("tpm", None)):
        if name in unfilled and getattr(options, name) is not default:
            yield NOT_BY_KEYWORD.format(name=name)
    if not isinstance(options.resume, int | None):
        yield f"resume= says whether to reuse stored answers, and got {describe(options.resume)}. Use True or False."


def _warn_if_replayed(run: Run, call: CallRecord) -> None:
    choice = run.configured().cassette_choice()
    if call.provenance == "cassette" and choice is not None and choice.mode != "refresh":
        run.cell.emit(Caution(_NOT_AFRESH))
