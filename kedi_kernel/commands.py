"""The subcommands of `%kedi`. Each takes the notebook and a parser for the rest of its line."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from kedi_kernel import keys
from kedi_kernel.display.status import status_bundle
from kedi_kernel.display.tables import table
from kedi_kernel.display.text import bundle_of, note
from kedi_kernel.display.timeline import trace_bundle
from kedi_kernel.display.usage import usage_bundle
from kedi_kernel.notebook import Notebook
from kedi_kernel.options import MagicParser
from kedi_kernel.traces import CELLS_KEPT, Filter
from kedi_lang.api.configuration import amend_defaults, load_dotenv_once
from kedi_lang.api.sessions import usage
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.secrets import remember_secret
from kedi_lang.model.suggest import did_you_mean

_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEY_LIKE_A_NAME = re.compile(r"(?=.*[a-z])(?=.*[A-Z]).*[A-Za-z0-9]{24}")


def show_status(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Show the backend, model, cassette and budget, and what is defined."""
    notebook.frontend.show(status_bundle(notebook.session))


def show_usage(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Show the calls, tokens and cost so far, by model."""
    parser.parse_line(line)
    notebook.frontend.show(usage_bundle(usage()))


def show_trace(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Show the calls of the last cell that made any, or of cell N."""
    parser.add_argument("N", nargs="?", type=int)
    parser.add_argument("--row", nargs="+", action="extend", type=int, default=[])
    parser.add_argument("--failed", action="store_true")
    parser.add_argument("--find", default="")
    given, traces = parser.parse_line(line), notebook.traces.by_cell
    number = next(reversed(traces), None) if given.N is None else given.N
    if not traces:
        notebook.frontend.show(note("No cell has called a model yet."))
    elif number in traces:
        notebook.frontend.show(trace_bundle(traces[number], Filter(given.row, given.failed, given.find)))
    else:
        hint = f"The last {CELLS_KEPT} cells with calls are kept: {', '.join(map(str, traces))}."
        raise ConfigurationError(f"there is no trace of cell {number}", hint=hint)


def show_stale(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """List the cells that used something which has changed since, and why."""
    parser.parse_line(line)
    notebook.frontend.show(bundle_of(*notebook.tracker.report()))


def ask_for_key(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Ask for a key with hidden input, unless it is set or nobody can answer."""
    # Not through the parser, whose errors repeat the line: it may hold the key itself.
    name = line.partition(" #")[0].strip()
    if not _VARIABLE_NAME.fullmatch(name) or _KEY_LIKE_A_NAME.match(name):
        for word in re.split(r"[\s=\"']+", line):
            if not re.fullmatch(r"[A-Z_]+", word):
                remember_secret(word)
        parser.error("%kedi key takes only the name of a variable, such as OPENAI_API_KEY, and then asks for the key")
    if not os.environ.get(name) and notebook.frontend.can_ask:
        print(keys.explanation(name))
        if key := notebook.frontend.ask(keys.question(name), is_secret=True):
            os.environ[name] = key
        # JupyterLab keeps both as outputs, which a headless run would not give again.
        notebook.shell.display_pub.clear_output()
    remember_secret(os.environ.get(name, ""))


def set_cassette(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Record model calls in a file and replay them from it, or stop doing so."""
    parser.add_argument("PATH")
    mode = parser.add_mutually_exclusive_group()
    for name in ("replay", "refresh"):
        mode.add_argument(f"--{name}", action="store_const", const=name, dest="mode")
    given = parser.parse_line(line)
    if given.PATH == "off":
        if given.mode:
            parser.error(f"--{given.mode} needs a cassette")
        amend_defaults(cassette=None)
    elif Path(given.PATH).expanduser().is_dir():
        parser.error(f"{given.PATH or '.'} is a folder, and a cassette is a file such as calls.jsonl")
    else:
        amend_defaults(cassette=given.PATH, cassette_mode=given.mode or "auto")


def manage_store(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Show what the answer store holds, or delete from it."""
    from kedi_lang.store.upkeep import add_arguments, upkeep

    add_arguments(parser)
    report = upkeep(parser, parser.parse_line(line))
    notebook.frontend.show(note(report.heading))
    if report.rows:
        notebook.frontend.show(table(report.columns, report.rows))


def optimize(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Search for better prefixes of a procedure's spans, against its eval."""
    from kedi_lang.suites.optimization import OptimizerOptions, optimize_in_session

    parser.add_argument("PROCEDURE")
    parser.add_argument("--max-metric-calls", type=int, default=OptimizerOptions().max_metric_calls)
    parser.add_argument("--reflection-model")
    given = parser.parse_line(line)
    options = OptimizerOptions(reflection_model=given.reflection_model, max_metric_calls=given.max_metric_calls)
    optimize_in_session(notebook.session, given.PROCEDURE, options)


def export_module(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Write the current types, procedures, profiles and suites as a module."""
    from kedi_lang.suites.export import export

    parser.add_argument("FILE")
    if (path := Path(parser.parse_line(line).FILE).expanduser()).suffix != ".kedi":
        parser.error("the name of a module ends in .kedi")
    missing = export(notebook.session, path)
    lacks = f" It needs Python values that it does not have: {', '.join(missing)}." if missing else ""
    notebook.frontend.show(note(f"Wrote {path}.{lacks}"))


def save_session(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Save the definitions, values and settings in a file, and list what cannot be kept."""
    from kedi_kernel.saved_sessions import save

    save(notebook, parser, line)


def load_session(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Restore a saved session, without running its cells or calling a model."""
    from kedi_kernel.saved_sessions import load

    load(notebook, parser, line)


def reset(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """Forget Kedi's definitions, directives and history. Values stay."""
    parser.parse_line(line)
    notebook.session.reset()


def show_help(notebook: Notebook, parser: MagicParser, line: str) -> None:
    """List these subcommands."""
    rows = [(_usage_of(name), inspect.getdoc(command.run) or "") for name, command in COMMANDS.items()]
    notebook.frontend.show(table(None, rows))


class Command(NamedTuple):
    arguments: str
    run: Callable[[Notebook, MagicParser, str], None]


COMMANDS = {
    "": Command("", show_status),
    "usage": Command("", show_usage),
    "trace": Command("[N] [--row R ...] [--failed] [--find TEXT]", show_trace),
    "stale": Command("", show_stale),
    "key": Command("VARIABLE", ask_for_key),
    "cassette": Command("PATH [--replay | --refresh] | off", set_cassette),
    "store": Command("[prune --older-than AGE | clear]", manage_store),
    "optimize": Command("PROCEDURE [--max-metric-calls N] [--reflection-model ID]", optimize),
    "export": Command("FILE", export_module),
    "save": Command("[PATH] [--format portable | python]", save_session),
    "load": Command("[PATH] [--trust]", load_session),
    "reset": Command("", reset),
    "help": Command("", show_help),
}


def run_command(notebook: Notebook, line: str) -> None:
    load_dotenv_once()
    name, rest = [*line.split(maxsplit=1), "", ""][:2]
    if name.startswith("#"):
        name = ""
    if name not in COMMANDS:
        names = list(filter(None, COMMANDS))
        hint = did_you_mean(name, names) or f"Choose from {', '.join(names)}. A Kedi cell starts with %%kedi."
        raise ConfigurationError(f"%kedi has no subcommand {name!r}", hint=hint)
    COMMANDS[name].run(notebook, MagicParser(_usage_of(name)), rest)


def _usage_of(name: str) -> str:
    return f"%kedi {name} {COMMANDS[name].arguments}".strip()
