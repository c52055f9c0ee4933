"""The REPL's prompt on a terminal: editing, history, colours and completion."""

from __future__ import annotations

import os
import re
import rlcompleter
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style

from kedi_lang.model.secrets import redact
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.surroundings import assistant_for
from kedi_lang.syntax.highlight import KediLexer
from kedi_lang.syntax.interactive import completeness, outdented_margin
from kedi_lang.version import __version__

_COMMANDS = (":show ", ":dump", ":multiline", ":exit", ":help")
_DOTTED_NAME = re.compile(r"(?<![\w.)\]'\"])[^\W\d][\w.]*\Z")
# The terminal's own colours, which suit its background whether that is light or dark.
_STYLE = Style.from_dict(
    {
        "prompt": "ansigreen bold",
        "pygments.keyword": "ansimagenta",
        "pygments.keyword.type": "ansicyan",
        "pygments.name.class": "ansicyan",
        "pygments.name.function": "ansiblue bold",
        "pygments.name.variable": "ansiblue",
        "pygments.literal": "ansigreen",
        "pygments.comment": "ansibrightblack",
    }
)


def typed_fragments(session: Session, is_command: Callable[[str], bool], *, color: bool) -> Iterator[str]:
    """Ends when the user leaves."""
    keys = _Keys(is_command)
    prompt: PromptSession[str] = PromptSession(
        [("class:prompt", "+++ ")],
        multiline=True,
        prompt_continuation=[("class:prompt", "... ")],
        lexer=PygmentsLexer(KediLexer) if color else None,
        style=_STYLE if color else None,
        include_default_pygments_style=False,
        color_depth=None if color else ColorDepth.MONOCHROME,
        completer=_Completer(session),
        complete_while_typing=False,
        history=_history(),
        key_bindings=keys.bindings,
    )
    print(f"Kedi {__version__}. help lists the commands.")
    while True:
        try:
            text = prompt.prompt()
        except (EOFError, KeyboardInterrupt):
            return
        keys.is_multiline = text.strip() == ":multiline"
        if not keys.is_multiline:
            yield text


class _Keys:
    def __init__(self, is_command: Callable[[str], bool]) -> None:
        self.is_multiline = False
        self.bindings = KeyBindings()
        self._is_command = is_command
        self.bindings.add("enter", filter=~is_searching)(self._enter)
        self.bindings.add("tab", filter=Condition(_is_in_margin))(lambda event: event.current_buffer.insert_text("  "))
        self.bindings.add(":", filter=~is_searching)(_colon)

    def _enter(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
            return
        document = buffer.document
        status, indent = completeness(document.text_before_cursor)
        is_editing = not document.on_last_line or (self.is_multiline and document.current_line.strip())
        is_open = is_editing or completeness(document.text)[0] == "incomplete"
        if is_open and not self._is_command(document.text):
            buffer.insert_text("\n" + (indent if status == "incomplete" else ""))
        else:
            buffer.validate_and_handle()


def _colon(event: KeyPressEvent) -> None:
    """Moves a line such as `> else:` out to where it can stand, as soon as its colon is typed."""
    buffer = event.current_buffer
    buffer.insert_text(":")
    if (margin := outdented_margin(buffer.document.text_before_cursor)) is not None:
        typed = buffer.delete_before_cursor(buffer.document.cursor_position_col)
        buffer.insert_text(margin + typed.lstrip())


def _is_in_margin() -> bool:
    document = get_app().current_buffer.document
    return not document.current_line_before_cursor.strip()


class _Completer(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text, column = document.text, document.cursor_position_col
        if text.startswith(":show "):
            opener = "=     " if text[6:].lstrip().startswith(("<", "`")) else "=    `"
            text = opener + text[len(opener) :]
        elif text.startswith(":"):
            yield from (Completion(command, -len(text)) for command in _COMMANDS if command.startswith(text))
            return
        found = assistant_for(text, self._session).complete(document.cursor_position_row + 1, column)
        notes = {symbol.name: symbol.signature or symbol.doc for symbol in found.symbols}
        if found.python and (dotted := _DOTTED_NAME.search(found.python)):
            python = rlcompleter.Completer(self._session.top.visible())
            for match in python.attr_matches(dotted[0]) if "." in dotted[0] else python.global_matches(dotted[0]):
                notes.setdefault(match.rpartition(".")[2].rstrip("(): "), "")
        yield from (Completion(name, -len(found.typed), display_meta=note) for name, note in notes.items())


class _KeylessHistory(FileHistory):
    def store_string(self, string: str) -> None:
        super().store_string(redact(string))


def _history() -> History:
    path = Path(os.environ.get("KEDI_HISTORY") or "~/.kedi_history").expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        print(f"History is not saved: {path}: {error.strerror}. KEDI_HISTORY names another file.", file=sys.stderr)
        return InMemoryHistory()
    return _KeylessHistory(path)
