from __future__ import annotations

from kedi_lang.calls.errors import SharedCallError


class CassetteError(SharedCallError):
    """A cassette or journal cannot be read or written."""

    cancels_sent_calls = False


class CassetteMissError(CassetteError):
    """A call that had to be replayed was never recorded."""
