"""`kedi --idle`: runs one fragment after another in one session."""

from __future__ import annotations

import builtins
import inspect
import io
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from kedi_lang.api.sessions import open_session
from kedi_lang.api.terminal import TerminalObserver
from kedi_lang.model.errors import KediError
from kedi_lang.model.secrets import redact, remember_environment_secrets
from kedi_lang.model.source import Source
from kedi_lang.model.trace import printable
from kedi_lang.reports.drawing import show_error
from kedi_lang.runtime.help import help_on
from kedi_lang.runtime.outcome import Outcome
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.session_state import GenerationOptions
from kedi_lang.syntax.interactive import completeness

if TYPE_CHECKING:
    from kedi_lang.cli.recording import Recording

_HELP = """\
Type Kedi statements. An empty line ends a block, and Tab completes.

:show EXPR   Print a Python expression, or Kedi text that starts with < or a backtick
NAME?        Describe a type, procedure or value; ?? adds the source
:dump [PATH] Save the session, and print the command that resumes it
:multiline   Edit one fragment, until two Enters or Alt+Enter
help         List these commands
:exit        Leave, as Ctrl+C and Ctrl+D do at the prompt"""
_FAREWELLS = (":exit", "exit()", "quit()")
_MULTILINE = ":multiline"


def main(options: Namespace, generation: GenerationOptions, *, color: bool) -> int:
    remember_environment_secrets()
    is_recorded = options.record or options.load is not None
    observer = partial(TerminalObserver, quiet=options.quiet, may_ask=True)
    with closing(open_session(directory=Path.cwd(), new_observer=observer)) as session:
        session.generation = generation
        recording = cache(partial(_recording, session, options))
        if options.load is not None:
            recording().load(options.load)
        if sys.stdin.isatty() and sys.stdout.isatty():
            from kedi_lang.cli.line_editor import typed_fragments

            fragments = typed_fragments(session, is_command, color=color)
        else:
            fragments = _redirected_fragments()
        for number, text in enumerate(filter(str.strip, fragments), 1):
            if text.strip() in _FAREWELLS:
                break
            try:
                _answer(text, session, f"<interactive:{number}>", recording)
            except KediError as error:
                sys.stdout.flush()
                show_error(error, file=sys.stderr, color=color)
            except KeyboardInterrupt:
                if not sys.stdin.isatty():
                    if is_recorded:
                        recording().finish()
                    raise
                print("Interrupted.", file=sys.stderr)
        return recording().finish() if is_recorded else 0


def _recording(session: Session, options: Namespace) -> Recording:
    from kedi_lang.cli.recording import Recording

    return Recording(session, options)


def is_command(text: str) -> bool:
    return text.lstrip().startswith(":") or text.strip() in ("help", *_FAREWELLS)


def _redirected_fragments() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        # Read as a file is. The parser points at a byte that is not UTF-8.
        sys.stdin.reconfigure(encoding="utf-8", errors="surrogateescape")
    lines: list[str] = []
    is_multiline = False
    for raw in sys.stdin:
        line = raw.rstrip("\r\n").removeprefix("\ufeff")
        if not lines and line.strip() in ("", _MULTILINE):
            is_multiline = is_multiline or bool(line.strip())
            continue
        if line.strip() == ":exit":
            break
        lines.append(line)
        text = "\n".join(lines)
        if is_command(text) or (not (is_multiline and line.strip()) and completeness(text)[0] != "incomplete"):
            yield text
            lines, is_multiline = [], False
    yield "\n".join(lines)


def _answer(text: str, session: Session, name: str, recording: Callable[[], Recording]) -> None:
    command, argument = [*text.strip().split(maxsplit=1), ""][:2]
    if text.strip() in ("help", ":help"):
        print(_HELP)
    elif command == ":show" and argument:
        value = argument if argument.startswith(("<", "`")) else f"`{argument}`"
        _show(session.execute(Source(f"= {value}", name)))
    elif command == ":show":
        raise KediError(":show needs an expression", hint="Write, for example, :show len(rows).")
    elif command == ":dump":
        recording().dump(argument)
    elif is_command(text):
        raise KediError(f"there is no command {text.strip()}", hint="help lists the commands.")
    elif not argument and command.isidentifier() and (command in session.top.visible() or hasattr(builtins, command)):
        _show(Outcome(has_result=True, result=session.top[command]))
    elif not argument and "?" in command and (asked := command.strip("?")) in session.top.visible():
        found = session.top[asked]
        print(printable(redact(help_on(found, has_source="??" in command) or _python_help(found))))
    else:
        _show(session.execute(Source(text, name)))


def _python_help(value: object) -> str:
    return f"Type: {type(value).__name__}\n{inspect.getdoc(value) or ''}".rstrip()


def _show(outcome: Outcome) -> None:
    if outcome.outdated:
        print(f"These keep their earlier model or instructions: {', '.join(outcome.outdated)}.", file=sys.stderr)
    try:
        captures = (f"{capture.name} = {capture.value!r}" for capture in outcome.captures)
        texts = [render(outcome.result)] if outcome.has_result else [*outcome.replies, *captures]
    except Exception as error:
        message = f"the value cannot be shown: {type(error).__name__}: {error}"
        raise KediError(message, hint="Check its __str__ method.") from None
    for text in texts:
        print(printable(redact(text)), flush=True)
