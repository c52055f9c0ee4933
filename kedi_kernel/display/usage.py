"""The line under a cell that called a model, and the table of `%kedi usage`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from kedi_kernel.display.additions import compared_as
from kedi_kernel.display.tables import table
from kedi_kernel.display.text import Bundle, note
from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.ledger import UsageReport
from kedi_lang.reports.figures import counted, dollars, duration, joined
from kedi_lang.reports.text import safe

USAGE_TYPE = "application/vnd.kedi.usage+json"
_VERSION = 1
_WARNINGS_KEPT = 5


@dataclass(slots=True)
class CellUsage:
    models: set[str] = field(default_factory=set)
    answered: int = 0
    replayed: int = 0
    failed: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    began: float = float("inf")
    ended: float = 0.0
    warnings: list[str] = field(default_factory=list)
    failed_after_reply: int = 0
    """The failed calls that were paid for. A cassette records them, so a replay counts the same."""
    reused: int = 0
    """The part of `replayed` that the answer store gave."""
    cancelled: int = 0

    def add(self, call: CallRecord) -> None:
        self.began, self.ended = min(self.began, call.reached_at), max(self.ended, call.finished_at or 0.0)
        if call.error is None:
            self.models.add(call.model)
            # Whether a subagent answers before a message reaches it is chance, and nbval compares the count.
            if not call.is_sequel:
                self.answered += 1
                self.replayed += call.replayed
                self.reused += call.provenance == "store"
        elif call.is_cancelled:
            self.cancelled += 1
        else:
            self.failed += 1
            if isinstance(call.error, InvalidReplyError):
                self.models.add(call.model)
                self.failed_after_reply += 1
        usage = call.usage
        if not call.replayed and (call.error is None or usage.input_tokens):
            self.input_tokens += usage.input_tokens
            self.output_tokens += usage.output_tokens
            self.cost = None if self.cost is None or usage.cost is None else self.cost + usage.cost

    @property
    def has_replies(self) -> bool:
        return bool(self.answered or self.failed_after_reply)

    def add_warning(self, text: str) -> None:
        if len(self.warnings) < _WARNINGS_KEPT and safe(text) not in self.warnings:
            self.warnings.append(safe(text))

    def bundle(self) -> Bundle:
        """Only what a replay gives again, because nbval compares it."""
        calls = counted(self.answered, "call") if self.answered else counted(self.failed_after_reply, "failed call")
        line = joined(", ".join(self._model_names()), calls) if self.has_replies else self.line()
        return note(line) | {USAGE_TYPE: {"version": _VERSION}}

    def line(self) -> str:
        """All of it, as JupyterLab and an export show it."""
        total, replayed = self.answered + self.failed + self.cancelled, self.replayed - self.reused
        kinds = {"replayed": replayed, "reused": self.reused, "failed": self.failed, "cancelled": self.cancelled}
        return joined(
            ", ".join(self._model_names()),
            counted(total, "call"),
            *(kind if count == total else f"{count:,} {kind}" for kind, count in kinds.items() if count),
            self.input_tokens + self.output_tokens
            and f"{counted(self.input_tokens, 'token')} in, {self.output_tokens:,} out",
            self.cost and dollars(self.cost),
            duration(self.ended - self.began),
        )

    def metadata(self) -> dict[str, Any]:
        figures = {
            "version": _VERSION,
            "models": self._model_names(),
            "calls": self.answered,
            "replayed": self.replayed,
            "reused": self.reused,
            "failed": self.failed,
            "cancelled": self.cancelled,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost": None if self.cost is None else round(self.cost, 8),
            "seconds": round(self.ended - self.began, 2),
            "warnings": self.warnings,
            "line": self.line(),
        }
        return {"kedi": figures} | ({} if self.has_replies else compared_as({}))

    def _model_names(self) -> list[str]:
        return sorted(map(safe, filter(None, self.models)))


def usage_bundle(report: UsageReport) -> Bundle:
    header, *rows = report.table()
    return table(header, rows)
