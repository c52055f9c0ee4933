"""The options of `kedi map`."""

from __future__ import annotations

import argparse
import codecs
import re
from pathlib import Path
from typing import Any

from kedi_lang.cli.arguments import add_model_options, positive
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.limits import DEFAULT_WORKERS
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.runtime.arguments import ProgramArguments
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.tables.files.arguments import reader_for
from kedi_lang.tables.inputs import parameters_of


def parse_arguments(words: list[str]) -> argparse.Namespace:
    """The result also has `mapping`, with the keywords of `.map`, and in `rest` the words that are not Kedi's."""
    parser = _parser()
    options, rest = parser.parse_known_args(words)
    for before, word in zip(["", *rest], rest, strict=False):
        if not word.startswith("--") and not re.fullmatch("--[^=]+", before):
            parser.error(f"unexpected {word}: give FILE PROCEDURE INPUT, and then options, such as --output")
    try:
        options.mapping = MapOptions(
            **{name: vars(options)[name] for name in MapOptions.__dataclass_fields__.keys() & vars(options)}
        )
    except ConfigurationError as error:
        parser.error(f"--{error.message}. {error.hint}")
    options.rest = rest
    return options


def constants_of(function: Mappable, words: list[str], program: str) -> dict[str, Any]:
    """Refuses an option that nothing reads, since a misspelt --limit or --estimate would cost the whole file."""
    parameters, constants = parameters_of(function), {}
    known = re.findall(r"--[a-z-]+", _parser().format_help()) + [f"--{name}" for name in parameters]
    for name, given in vars(ProgramArguments(words)).items():
        if name in parameters:
            constants[name] = value = reader_for(parameters[name])(given)
            _check(function, name, value)
        elif not re.search(rf"\bargs\.{re.escape(name)}\b", program):
            flag = f"--{name.replace('_', '-')}"
            hint = "Did you mean --adapter-model?" if name == "model" else did_you_mean(flag, known)
            _parser().error(f"{flag} is no option of kedi map, nor a parameter of {function.__name__}. {hint or ''}")
    return constants


def _check(function: Mappable, name: str, value: Any) -> None:
    if (check := getattr(function, "checks", {}).get(name)) and (fault := check.fault_in(value)):
        _parser().error(f"--{name} {check.explain(fault)}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kedi map",
        usage="kedi map FILE PROCEDURE INPUT [--output PATH] [options] [--NAME VALUE ...]",
        description="Call a procedure for each row of a CSV, JSON Lines or Parquet file. Running it again resumes.",
        epilog="--NAME VALUE gives a parameter one value for all rows, or fills args.NAME.",
        allow_abbrev=False,
    )
    parser.add_argument("file", metavar="FILE", help="a Kedi program")
    parser.add_argument("procedure", metavar="PROCEDURE", help="its parameters name the columns that it gets")
    parser.add_argument("input", metavar="INPUT", type=_path, help="a .csv, .tsv, .jsonl, .ndjson or .parquet file")
    parser.add_argument("-o", "--output", metavar="PATH", type=_path, help="such a file; default: standard output")
    parser.add_argument("--encoding", metavar="NAME", type=_encoding, default="utf-8", help="of the input, as cp1252")
    parser.add_argument("--limit", metavar="N", type=positive, help="take only the first N rows")
    parser.add_argument("--estimate", action="store_true", help="run a few rows, and print what all would cost")
    parser.add_argument("--sample", metavar="N", type=positive, default=5, help="rows for --estimate; default: 5")
    parser.add_argument("--quiet", action="store_true", help="hide progress and notices")

    keywords = parser.add_argument_group("keywords of .map", "The last three hold the rows in memory.")
    keywords.add_argument(
        "--concurrency", metavar="N", type=int, default=DEFAULT_WORKERS, help="rows at once; default: %(default)s"
    )
    keywords.add_argument(
        "--errors", choices=("keep", "raise"), default="keep", help="raise writes no output if a row fails"
    )
    keywords.add_argument("--rpm", metavar="N", type=float, help="requests a minute")
    keywords.add_argument("--tpm", metavar="N", type=float, help="tokens a minute")
    keywords.add_argument(
        "--resume", action=argparse.BooleanOptionalAction, default=True, help="use stored answers, or ask again"
    )
    keywords.add_argument("--confidence", action="store_true", help="add a column that says how sure the model was")
    keywords.add_argument("--unique", action="store_true", help="equal rows share one result")
    keywords.add_argument("--agreement", metavar="SHARE", type=float, help="let a student label rows, as with 0.95")
    keywords.add_argument("--batch", action="store_true", help="use the provider's batch API")
    add_model_options(parser)
    return parser


def _path(text: str) -> Path:
    if re.match(r"\w\w+://", text):
        raise argparse.ArgumentTypeError("give a file on this machine, not a URL")
    return Path(text)


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is no encoding that Python knows") from None
    return codecs.lookup(name).name
