"""`kedi FILE` and `kedi -c TEXT`."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from contextlib import closing
from functools import partial

from kedi_lang.agents.selection import environment_backend
from kedi_lang.api.configuration import configure, load_dotenv
from kedi_lang.api.options import RunOptions
from kedi_lang.api.sessions import open_session
from kedi_lang.api.terminal import TerminalObserver
from kedi_lang.cli.arguments import parse_arguments, unread_options
from kedi_lang.cli.parse import check_syntax, source_of
from kedi_lang.model.backends import BACKENDS, HARNESS
from kedi_lang.model.errors import ConfigurationError, KediExecutionError
from kedi_lang.model.secrets import redact
from kedi_lang.model.trace import printable
from kedi_lang.runtime.arguments import ProgramArguments
from kedi_lang.runtime.failures import as_execution_error
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.session_state import GenerationOptions
from kedi_lang.syntax.nodes import Program
from kedi_lang.syntax.parser import parse_or_raise


def main(words: list[str]) -> int:
    load_dotenv()
    options = parse_arguments(words)
    generation = GenerationOptions(options.codegen_model, options.codegen_retries, not options.no_cache)
    if options.idle:
        from kedi_lang.cli import repl

        configure_from(options)
        return repl.main(options, generation, color=not (options.no_color or os.environ.get("NO_COLOR")))
    source = source_of(options.file, options.command)
    if options.parse:
        return check_syntax(source)
    program = parse_or_raise(source)

    for warning in unread_options(options.rest, source.text):
        print(printable(warning), file=sys.stderr)
    # The program, or something that it imports, may set one itself.
    has_cassette = options.cassette or os.environ.get("KEDI_CASSETTE") or re.search("cassette|import", source.text)
    if options.cassette_mode == "replay" and not has_cassette:
        raise ConfigurationError("there is no cassette to replay", hint="Name one with --cassette PATH.")
    configure_from(options)
    observer = partial(TerminalObserver, quiet=options.quiet, may_ask=True)
    with closing(open_session(new_observer=observer, arguments=ProgramArguments(options.rest))) as session:
        session.generation = generation
        if options.test or options.eval or options.optimize:
            run = Run(session)
            run.start_afresh()
            if (passed := run.perform(_check, program, session, run, options)) is not None:
                return 0 if passed else 1
        outcome = session.run_program(program)
    if outcome.has_result:
        print(redact(_as_text(outcome.result)))
    return 0


def _as_text(result: object) -> str:
    try:
        return render(result)
    except Exception as error:
        failure = as_execution_error(error)
        message = f"the result, of type {type(result).__name__}, cannot be printed: {failure.message}"
        raise KediExecutionError(message, hint=failure.hint or "Return text instead.", original=error) from None


def _check(program: Program, session: Session, run: Run, options: Namespace) -> bool | None:
    """Whether the tests or evals passed; `None` if the ordinary run is still to come."""
    from kedi_lang.suites import files
    from kedi_lang.suites.loading import load_for_suites
    from kedi_lang.suites.optimization import OptimizerOptions

    assert program.source.path is not None
    if options.optimizer_fresh:
        files.forget_optimization(program.source.path)
    top = load_for_suites(program, session, run)
    if options.optimize:
        chosen = {name: getattr(options, f"optimizer_{name}") for name in OptimizerOptions.__dataclass_fields__}
        files.optimize_file(program, program.source.path, top, run, OptimizerOptions(**chosen))
    if options.test:
        return files.print_tests(top, run)
    return files.print_evals(top, run) if options.eval else None


def configure_from(options: Namespace) -> None:
    backend = options.adapter or environment_backend().name
    chosen: RunOptions = {"agent": backend} if BACKENDS[backend].kind == HARNESS else {"adapter": backend}
    if model := options.adapter_model or os.environ.get("KEDI_ADAPTER_MODEL") or os.environ.get("MODEL_NAME"):
        chosen["model"] = model
    if options.cassette:
        chosen["cassette"] = options.cassette
    if options.cassette_mode:
        chosen["cassette_mode"] = options.cassette_mode
    configure(**chosen)
