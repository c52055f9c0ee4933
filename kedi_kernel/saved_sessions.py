"""`%kedi save` and `%kedi load`. A notebook always holds something that no file can, so saving keeps the rest."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kedi_kernel.display.text import bundle_of
from kedi_kernel.notebook import Notebook
from kedi_kernel.options import MagicParser
from kedi_lang.api.configuration import change_defaults, current_configuration
from kedi_lang.reports.parts import Line, Part, Table
from kedi_lang.saving import files
from kedi_lang.saving.contents import items_of
from kedi_lang.saving.envelope import FORMATS
from kedi_lang.saving.errors import SessionDumpError
from kedi_lang.saving.summary import inventory, losses

_DEFAULT_PATH = "kedi-session.json"
_HISTORY_NAME = re.compile(r"_+|_i+|_i?\d+|_[iod]h|_exit_code")


def save(notebook: Notebook, parser: MagicParser, line: str) -> None:
    parser.add_argument("PATH", nargs="?", default=_DEFAULT_PATH)
    parser.add_argument("--format", choices=FORMATS, default="portable")
    given, is_foreign = parser.parse_line(line), _is_ipythons(notebook.shell)
    path = Path(given.PATH).expanduser()
    if path.is_file() and not any(item.is_name for item in items_of(notebook.session, is_foreign, None)):
        hint = f"To restore what it holds, run %kedi load {given.PATH}"
        raise SessionDumpError(f"nothing is defined, so {given.PATH} is left as it is", hint=hint)
    saved = files.save(
        notebook.session,
        path,
        given.format,
        may_leave_out=True,
        backs_up=True,
        is_foreign=is_foreign,
        defaults=current_configuration(),
    )
    parts: list[Part] = [Line(f"Saved {inventory(saved.kept)} in {given.PATH}.")]
    if saved.left_out:
        parts.append(Table(("Not kept", "Why"), list(losses(saved.left_out, saved.kept))))
        other_way = " --format python keeps more, but only for this environment." * (given.format == "portable")
        parts.append(Line(f"After loading, run the cells that make these again.{other_way}", "quiet"))
    if saved.has_dropped_keys:
        parts.append(Line(files.KEYS_DROPPED, "quiet"))
    notebook.frontend.show(bundle_of(*parts))


def load(notebook: Notebook, parser: MagicParser, line: str) -> None:
    parser.add_argument("PATH", nargs="?", default=_DEFAULT_PATH)
    parser.add_argument("--trust", action="store_true")
    given, session = parser.parse_line(line), notebook.session
    loaded = files.read(given.PATH, session, is_trusted=given.trust, how_to_trust="add --trust")
    change_defaults(loaded.contents.under)
    loaded.contents.install(session)
    items = loaded.contents.items
    parts: list[Part] = [Line(f"Loaded {inventory(items)} from {given.PATH}.")]
    if missing := [one for one in loaded.left_out if one.subject not in session.top.namespace]:
        parts.append(Table(("Not in the file", "Why"), list(losses(missing, items))))
    notebook.frontend.show(bundle_of(*parts))


def _is_ipythons(shell: Any) -> Callable[[str], bool]:
    hidden = shell.user_ns_hidden
    return lambda name: bool(_HISTORY_NAME.fullmatch(name)) or hidden.get(name, hidden) is shell.user_ns.get(name)
