"""The review in a notebook. The kernel holds all its state, and shows the next row only when a decision is saved."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Protocol

import anywidget
import traitlets

from kedi_lang.model.errors import KediError
from kedi_lang.quality.kinds import Misfit
from kedi_lang.quality.review_form import Form
from kedi_lang.reports.text import safe


class Reviewed(Protocol):
    order: list[int]
    form: Form

    @property
    def decided(self) -> int: ...

    def next_open(self, start: int = 0) -> int: ...

    def card(self, position: int) -> dict[str, Any]: ...

    def decide(self, position: int, entries: list[Any] | None) -> None: ...


class ReviewWidget(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    fields: traitlets.List[dict[str, Any]] = traitlets.List().tag(sync=True)
    page = traitlets.Dict().tag(sync=True)

    def __init__(self, review: Reviewed, file: str) -> None:
        super().__init__(fields=review.form.layout())
        self._review, self._file, self._turn = review, file, 0
        self._show(review.next_open())
        self.on_msg(self._receive)

    def _receive(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        if message.get("turn") != self._turn:
            # Another view of this widget has moved on, and the message is about a row that is no longer shown.
            return
        review, place, action = self._review, self._place, message["action"]
        try:
            if action == "save":
                review.decide(review.order[place], message["entries"])
                self._show(review.next_open(place + 1), "Saved.")
            elif action == "clear":
                review.decide(review.order[place], None)
                self._show(place, "The decision is taken back.")
            else:
                places = {"back": max(place - 1, 0), "skip": min(place + 1, len(review.order))}
                self._show(places.get(action, review.next_open()))
        except Misfit as misfit:
            self._show(place, fault=f"Not saved: {misfit.fault}.")
        except KediError as error:
            self._show(place, fault=f"Not saved: {error.message}. {error.hint or ''}")

    def _show(self, place: int, note: str = "", *, fault: str = "") -> None:
        review, self._place = self._review, place
        self._turn += 1
        self.page = {
            "turn": self._turn,
            "place": place,
            "total": len(review.order),
            "decided": review.decided,
            "file": self._file,
            "note": note,
            "fault": safe(fault),
            "card": review.card(review.order[place]) if place < len(review.order) else None,
        }
