"""The options of `kedi FILE`."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable

from kedi_lang.model.backends import BACKENDS
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.runtime.configuration import CASSETTE_MODES
from kedi_lang.version import __version__

_USAGE = """kedi FILE [options] [--NAME VALUE ...]
       kedi -c TEXT [options] [--NAME VALUE ...]
       kedi --idle [--record | --load PATH]
       kedi map FILE PROCEDURE INPUT --output PATH
       kedi parse FILE
       kedi explain FILE
       kedi install [MANIFEST]
       kedi skills add --path FOLDER
       kedi store [prune --older-than AGE | clear]
       kedi lsp
       kedi a2a serve FILE --entry PROFILE"""
_UPSTREAM_FLAGS = ("--state-dir", "--forms")
_UPSTREAM_COMMANDS = ("add", "notebook")
_MAGIC_FLAGS = {
    "--model": "Did you mean --adapter-model?",
    "--replay": "Did you mean --cassette-mode replay?",
    "--refresh": "Did you mean --cassette-mode refresh?",
}


def parse_arguments(words: list[str]) -> argparse.Namespace:
    """The result also has `file`, and in `rest` the words that are the program's."""
    parser = _parser()
    options, rest = parser.parse_known_args(_with_values_attached(words))
    unsupported = [word for word in rest if word.partition("=")[0] in _UPSTREAM_FLAGS]
    if rest[:1] and rest[0] in _UPSTREAM_COMMANDS and not os.path.isfile(rest[0]):
        unsupported.append(f"kedi {rest[0]}")
    if unsupported:
        parser.error(f"{unsupported[0]} is an upstream feature that is not supported")
    if options.command is not None and not words[0].startswith("-"):
        parser.error("give a FILE or -c TEXT, not both")
    checks = options.test or options.eval or options.optimize or options.optimizer_fresh
    if options.idle and (rest or checks or options.parse or options.command is not None):
        parser.error("--idle takes no source, program arguments or other mode")
    for flag in ("--record", "--load", "--snapshot-format", "--trust-snapshot"):
        if not options.idle and getattr(options, flag[2:].replace("-", "_")) not in (None, False):
            parser.error(f"{flag} goes with --idle" + "; to record model calls, use --cassette" * (flag == "--record"))
    if options.trust_snapshot and options.load is None:
        parser.error("--trust-snapshot goes with --load")
    if checks and options.command is not None:
        parser.error("--test, --eval and --optimize need a source file, not -c")
    if options.optimizer_fresh and not options.optimize:
        parser.error("--optimizer-fresh goes with --optimize")
    options.file = None
    if options.command is None and not options.idle:
        if not rest or rest[0].startswith("-"):
            parser.error(
                f"unknown option {rest[0]}; a program's options follow its file" if rest else "give a FILE or -c TEXT"
            )
        options.file = rest.pop(0)
    options.rest = rest
    return options


def unread_options(words: list[str], program: str) -> list[str]:
    """A warning for each option that Kedi does not know, if the program cannot be reading it either."""
    flags = [word.partition("=")[0] for word in words if re.match(r"--\w", word)]
    if not flags or re.search(r"\bargs\b|>\s*import\b", program):
        return []
    known = re.findall(r"--[a-z-]+", _parser().format_help())
    return [
        f"Nothing reads the option {flag}. "
        + (_MAGIC_FLAGS.get(flag) or did_you_mean(flag, known) or "See kedi --help.")
        for flag in flags
    ]


def _with_values_attached(words: list[str]) -> list[str]:
    """argparse would read the value in `--sort -count` as `-c ount`."""
    joined: list[str] = []
    for word in words:
        if re.match(r"-[cph].", word) and joined and re.fullmatch(r"--[^=]+", joined[-1]):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kedi",
        usage=_USAGE,
        description="Run a Kedi program and print its result.",
        epilog="Other options after the source reach the program: --top-k 3 is args.top_k.",
        allow_abbrev=False,
    )
    parser.add_argument("-c", "--command", metavar="TEXT", help="run this text instead of a file")
    parser.add_argument("-p", "--parse", action="store_true", help="check the syntax and run nothing")
    parser.add_argument("--idle", action="store_true", help="start the interactive prompt")
    parser.add_argument("--no-color", action="store_true", help="leave the prompt uncoloured")
    parser.add_argument("--highlight", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--quiet", action="store_true", help="hide progress and notices")
    parser.add_argument("--version", action="version", version=f"kedi {__version__}")

    add_model_options(parser)

    saving = parser.add_argument_group("saving the session of --idle")
    saving.add_argument("--record", action="store_true", help="save it on leaving, as :dump does at any time")
    saving.add_argument("--load", metavar="PATH", help="restore a saved session, and go on saving there")
    saving.add_argument("--snapshot-format", choices=("portable", "python"), help="default: portable")
    saving.add_argument("--trust-snapshot", action="store_true", help="let --load run code, as the python format must")

    checks = parser.add_argument_group(
        "tests, evals and optimization", "An option with a value defaults from its KEDI_ variable."
    )
    checks.add_argument("--test", action="store_true", help="run the @test: suites")
    checks.add_argument("--eval", action="store_true", help="score the @eval: suites")
    checks.add_argument(
        "--optimize", action="store_true", help="first search for better prefixes of the > optimize: spans"
    )
    checks.add_argument(
        "--optimizer-fresh", action="store_true", help="forget earlier prefixes, scores and checkpoints"
    )
    checks.add_argument("--no-cache", action="store_true", help="generate > auto: procedures again, and keep nothing")
    for flag, kind, default in (
        ("codegen-agent", _only("pydantic_ai"), "pydantic_ai"),
        ("codegen-model", str, None),
        ("codegen-retries", positive, "5"),
        ("optimizer", _only("gepa"), "gepa"),
        ("optimizer-model", str, None),
        ("optimizer-reflection-model", str, None),
        ("optimizer-max-metric-calls", positive, "100"),
        ("optimizer-reflection-minibatch-size", positive, "3"),
        ("optimizer-model-max-tokens", positive, "8000"),
        ("optimizer-reflection-model-max-tokens", positive, "32000"),
        ("optimizer-max-validation-examples", positive, None),
    ):
        given = os.environ.get(f"KEDI_{flag.upper().replace('-', '_')}") or default
        help_text = f"default: {default or ('the active model' if kind is str else 'all')}"
        checks.add_argument(
            f"--{flag}", type=kind, default=given, metavar="N" if kind is positive else "NAME", help=help_text
        )
    return parser


def add_backend_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    models = parser.add_argument_group("models")
    models.add_argument("--adapter", choices=BACKENDS, metavar="NAME", help=f"the backend: {', '.join(BACKENDS)}")
    models.add_argument("--adapter-model", metavar="ID", help="such as openai:gpt-4o-mini; else the embedded model")
    return models


def add_model_options(parser: argparse.ArgumentParser) -> None:
    models = add_backend_options(parser)
    models.add_argument("--cassette", metavar="PATH", help="record calls to this file and replay them from it")
    models.add_argument("--cassette-mode", choices=CASSETTE_MODES, help="default: auto")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _only(name: str) -> Callable[[str], str]:
    def checked(text: str) -> str:
        if text != name:
            raise argparse.ArgumentTypeError(f"the only choice is {name}")
        return text

    return checked
