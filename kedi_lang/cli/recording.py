"""The REPL's `--record`, `--load` and `:dump`."""

from __future__ import annotations

import shlex
import sys
from argparse import Namespace
from datetime import datetime
from pathlib import Path

from kedi_lang.api.configuration import change_defaults
from kedi_lang.model.errors import KediError
from kedi_lang.model.trace import printable
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.session import Session
from kedi_lang.saving import files
from kedi_lang.saving.summary import inventory, losses


class Recording:
    def __init__(self, session: Session, options: Namespace) -> None:
        self._session, self._options = session, options
        self._format: str = options.snapshot_format or "portable"
        self._path: Path | None = None
        self._defaults: Configuration | None = None
        """Those of the notebook that saved the file. The command line's are in the command that resumes."""

    def load(self, path: str) -> None:
        is_trusted = self._options.trust_snapshot
        loaded = files.read(path, self._session, is_trusted=is_trusted, how_to_trust="add --trust-snapshot")
        loaded.contents.install(self._session)
        self._path, self._format = Path(path).expanduser().absolute(), self._options.snapshot_format or loaded.format
        _say(f"Loaded {inventory(loaded.contents.items)} from {path}.")
        for subject, reason in losses(loaded.left_out, loaded.contents.items):
            _say(f"Not in the file: {subject}: {reason}.")
        self._defaults = loaded.contents.defaults
        change_defaults(loaded.contents.under)

    def dump(self, given: str = "", *, may_leave_out: bool = False) -> bool:
        """Gives whether all was kept. Later dumps go to the same file."""
        path = Path(given.strip("\"'")).expanduser().absolute() if given else self._path or _new_path()
        saved = files.save(
            self._session, path, self._format, may_leave_out=may_leave_out, backs_up=True, defaults=self._defaults
        )
        self._path = path
        for subject, reason in losses(saved.left_out, saved.kept):
            _say(f"Not kept: {subject}: {reason}.")
        if saved.has_dropped_keys:
            _say(files.KEYS_DROPPED)
        print(printable(f"Saved {inventory(saved.kept)}. To resume: {self._command(path)}"), flush=True)
        return not saved.left_out

    def finish(self) -> int:
        """On leaving, there is no second chance to mend an obstacle, so all the rest is kept."""
        try:
            return 0 if self.dump(may_leave_out=True) else 1
        except KediError as error:
            if self._path is None:
                raise
            _say(f"{error.message}. Saving in the working directory instead.")
            self._path = None
            self.dump(may_leave_out=True)
            return 1

    def _command(self, path: Path) -> str:
        words = ["kedi", "--idle", "--load", str(path), *["--trust-snapshot"] * self._needs_trust()]
        for name in ("adapter", "adapter_model", "cassette", "cassette_mode"):
            if value := getattr(self._options, name):
                words += [f"--{name.replace('_', '-')}", value]
        return shlex.join(words)

    def _needs_trust(self) -> bool:
        return self._format == "python" or bool(self._options.trust_snapshot)


def _new_path() -> Path:
    stem = f"kedi-session-{datetime.now():%Y%m%d-%H%M%S}"
    names = (f"{stem}{f'-{number}' * (number > 1)}.json" for number in range(1, sys.maxsize))
    return next(path for name in names if not (path := Path(name).absolute()).exists())


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)
