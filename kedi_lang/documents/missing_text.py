"""The text of a scan: an empty string to Python, and an error in a prompt."""

from __future__ import annotations

from kedi_lang.model.errors import KediValueExecutionError


class MissingText(str):
    cause: str
    hint: str

    @classmethod
    def because(cls, cause: str, hint: str) -> MissingText:
        missing = cls()
        missing.cause, missing.hint = cause, hint
        return missing

    def __str__(self) -> str:
        # Itself, so that it is still known after `str(page)`, or a binding such as `[text] = <page>`.
        return self

    def __kedi_text__(self) -> str:
        raise KediValueExecutionError(self.cause, hint=self.hint)

    __kedi_reference__ = __kedi_text__
