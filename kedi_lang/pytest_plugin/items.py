"""A `.kedi` file and its cases, as pytest sees them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from kedi_lang.api.configuration import load_dotenv_once
from kedi_lang.api.sessions import open_session
from kedi_lang.model.errors import KediError
from kedi_lang.runtime.run import Run
from kedi_lang.suites.cases import run_case
from kedi_lang.suites.loading import load_for_suites
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import parse_or_raise
from kedi_lang.syntax.source_files import read_source


class KediFile(pytest.File):
    def collect(self) -> Iterator[KediCase]:
        """Only parses; nothing of the file runs before one of its cases does."""
        try:
            self._program = parse_or_raise(read_source(self.path, self.nodeid))
        except KediError as error:
            raise self.CollectError(str(error)) from None
        for offset, suite in self._program.statements():
            if isinstance(suite, nodes.TestSuite):
                for case in suite.cases:
                    name, line = f"{suite.name.text}::{case.label}", offset + case.span.line
                    yield KediCase.from_parent(self, name=name, suite=suite, case=case, line=line)

    def setup(self) -> None:
        load_dotenv_once()
        session = open_session()
        self.addfinalizer(session.close)
        self.run = Run(session)
        try:
            self.top = self.run.perform(load_for_suites, self._program, session, self.run)
        except KediError as error:
            pytest.fail(str(error), pytrace=False)


class KediCase(pytest.Item):
    def __init__(self, *, suite: nodes.TestSuite, case: nodes.Case, line: int, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._suite, self._case, self._line = suite, case, line

    def runtest(self) -> None:
        file = self.getparent(KediFile)
        assert file is not None
        suite = next(suite for suite in file.top.suites if suite.node is self._suite)
        run = Run(file.run.session)
        # Each case numbers its calls alone, so that a cassette replays whichever cases are selected.
        run.count_afresh()
        run.context = run.context._replace(budgets=file.run.context.budgets)
        if (error := run.perform(run_case, suite, self._case, run).error) is not None:
            if isinstance(error.original, pytest.skip.Exception | pytest.xfail.Exception):
                raise error.original
            pytest.fail(str(error), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line - 1, self.name
