from __future__ import annotations

from kedi_lang.model.call_errors import SharedCallError


class CassetteError(SharedCallError):
    """A cassette cannot be read or written."""

    cancels_sent_calls = False


class CassetteMissError(CassetteError):
    """A call that had to be replayed was never recorded."""


class StoreError(CassetteError):
    """The answer store cannot be read or written. Programs catch that as `CassetteError` too."""
