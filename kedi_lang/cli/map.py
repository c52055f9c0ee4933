"""`kedi map`."""

from __future__ import annotations

import codecs
import os
import sys
from argparse import Namespace
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kedi_lang.api.configuration import load_dotenv
from kedi_lang.api.sessions import open_session
from kedi_lang.api.terminal import TerminalObserver
from kedi_lang.cli.map_arguments import constants_of, parse_arguments
from kedi_lang.cli.parse import source_of
from kedi_lang.cli.run import configure_from
from kedi_lang.model.call_errors import MissingExtraError
from kedi_lang.model.errors import ConfigurationError, KediError
from kedi_lang.model.events import Notice
from kedi_lang.model.ledger import Ledger
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.model.trace import printable
from kedi_lang.model.usage import dollars
from kedi_lang.reports.figures import counted
from kedi_lang.runtime.arguments import ProgramArguments
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.session import Session
from kedi_lang.suites.loading import load_for_suites
from kedi_lang.syntax.nodes import Program
from kedi_lang.syntax.parser import parse_or_raise
from kedi_lang.tables.errors import is_empty_cell
from kedi_lang.tables.files.csv_input import read_csv
from kedi_lang.tables.files.file_job import FileJob
from kedi_lang.tables.files.output import Output
from kedi_lang.tables.files.table import CSV, JSON_LINES, PARQUET, Table, format_of
from kedi_lang.tables.files.typed_input import read_json_lines
from kedi_lang.tables.files.workspace import Workspace, check_writable, replacing, workspace, writing
from kedi_lang.tables.inputs import parameters_of


def main(words: list[str]) -> int:
    load_dotenv()
    options = parse_arguments(words)
    options.output = None if options.estimate else options.output
    format_of(options.input)
    program = parse_or_raise(source_of(options.file, None))
    configure_from(options)
    observer = partial(TerminalObserver, quiet=options.quiet, may_ask=True)
    with closing(open_session(new_observer=observer, arguments=ProgramArguments(options.rest))) as session:
        run = Run(session)
        run.start_afresh()
        return run.perform(_load_and_map, program, session, run, options)


def _load_and_map(program: Program, session: Session, run: Run, options: Namespace) -> int:
    visible = load_for_suites(program, session, run).visible()
    if not isinstance(function := visible.get(options.procedure), Mappable):
        names = [name for name, value in visible.items() if isinstance(value, Mappable)]
        hint = did_you_mean(options.procedure, names) or f"It defines: {', '.join(names) or 'none'}."
        raise KediError(f"{options.file} has no procedure named {options.procedure}", hint=hint)
    constants, choice = constants_of(function, options.rest, program.source.text), run.configured().cassette_choice()
    if options.cassette_mode == "replay" and choice is None:
        raise ConfigurationError("there is no cassette to replay", hint="Name one with --cassette PATH.")
    if options.output is not None:
        format_of(options.output)
        _refuse_to_overwrite(options.output, input=options.input, program=options.file, cassette=choice and choice.path)
    with workspace(options.output) as space:
        if options.output is not None:
            check_writable(options.output)
        with writing(space.folder):
            table = _read(space, options, [name for name in parameters_of(function) if name not in constants], run)
        job = FileJob(function, table, constants, options.mapping, options.limit)
        like = options.output or options.input
        kind = JSON_LINES if options.output is None and format_of(like) == PARQUET else format_of(like)
        with closing(
            Output(table, function, job.added, kind, "\t" if like.suffix.lower() == ".tsv" else ",")
        ) as output:
            if options.estimate:
                print(job.estimate(options.sample))
                return 0
            return _map(run, job, output, options)


def _refuse_to_overwrite(output: Path, **others: Any) -> None:
    for role, path in others.items():
        is_linked = path and os.path.exists(path) and output.exists() and output.samefile(path)
        if is_linked or (path and os.path.realpath(path) == os.path.realpath(output)):
            raise KediError(f"the output {output} would overwrite the {role} {path}", hint="Name another --output.")


def _read(space: Workspace, options: Namespace, parameters: list[str], run: Run) -> Table:
    if format_of(options.input) == PARQUET:
        return _read_parquet(space, options)
    read = read_csv if format_of(options.input) == CSV else read_json_lines
    table = read(space, options.input, options.encoding, parameters, options.limit)
    for count, noun, place in (
        (table.title_lines, "line", "above the header of"),
        (table.empty_rows, "empty row", "of"),
    ):
        if count:
            run.cell.emit(Notice(f"Left out {counted(count, noun)} {place} {options.input}.", is_warning=True))
    run.cell.serve()
    return table


def _read_parquet(space: Workspace, options: Namespace) -> Table:
    if find_spec("pyarrow") is None:
        raise MissingExtraError(f"reading {options.input}", "parquet")
    from kedi_lang.tables.files.parquet_input import read_parquet

    for_text = not options.estimate and (options.output is None or format_of(options.output) != PARQUET)
    return read_parquet(space, options.input, options.limit, for_text=for_text)


def _map(run: Run, job: FileJob, output: Output, options: Namespace) -> int:
    ledger = Ledger()
    run.context = run.context.told(ledger.add)
    job.fill(run, output)
    is_written = not job.failed or options.errors == "keep"
    if is_written and options.output is not None:
        with replacing(options.output) as file:
            output.write(file)
    elif is_written:
        sys.stdout.flush()
        output.write(_Screen() if sys.stdout.isatty() else sys.stdout.buffer)
    usage = ledger.report()
    cost = f", {dollars(usage.cost)}" if usage.cost else ""
    calls = f"{counted(usage.calls - usage.replayed, 'new call')}, {usage.replayed:,} reused{cost}"
    written = f". Wrote {options.output}" if is_written and options.output else ""
    run.cell.emit(Notice(f"{counted(output.rows, 'row')}: {calls}{written}."))
    if job.first_failure is not None:
        position, error = job.first_failure
        text = f"{job.failed:,} of {output.rows:,} rows failed. The first, row {position + 1:,}: "
        advice = "The column error has each cause." if is_written else "No output was written."
        # That for an empty cell speaks of `.map`.
        hint = f"Hint: {error.hint}\n" if error.hint and not is_empty_cell(error) else ""
        text += f"{error.cause_name}: {error.message}\n{hint}{advice} Running again tries these rows again."
        run.cell.emit(Notice(text, is_warning=True))
    return 1 if job.failed else 0


class _Screen:
    """Keeps a terminal from obeying the control codes in a cell."""

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")().decode

    def write(self, data: bytes) -> int:
        return sys.stdout.write(printable(self._decode(data)))
