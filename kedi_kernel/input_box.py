"""Asks through the front end's input box, and takes only an answer that was given to this question.

A box stays open after an interrupt or a restart, and ipykernel takes whichever reply comes next for the answer.
"""

from __future__ import annotations

import getpass
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

_NOT_THIS_BOX = "That answer was to an earlier question, so it does not count."
_NO_NUMBER = "An earlier question's box may still be open, so put {} after your answer."


@dataclass(slots=True)
class _Exchange:
    """The messages of one question."""

    requests: set[str] = field(default_factory=set)
    answered: str | None = None
    """The request that the latest reply names. JupyterLab names it; the protocol lets a front end leave it out."""


class InputBox:
    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._questions = 0
        self._may_have_open_box = False
        # Subshells share the one socket for input.
        self._turn = threading.Lock()

    def ask(self, question: str, *, is_secret: bool = False) -> str:
        with self._turn, self._watched() as exchange:
            self._questions += 1
            try:
                return self._answer(question, exchange, is_secret)
            except KeyboardInterrupt:
                self._may_have_open_box = True
                raise

    def _answer(self, question: str, exchange: _Exchange, is_secret: bool) -> str:
        # Only this question's boxes show it.
        number, prompt = f"#{self._questions}", question
        while True:
            answer = (getpass.getpass if is_secret else input)(f"{prompt} ").strip()
            if exchange.answered is None and self._may_have_open_box and not is_secret:
                if answer.endswith(number):
                    return answer.removesuffix(number).rstrip()
                prompt = f"{_NO_NUMBER.format(number)} {question}"
            elif exchange.answered is None or exchange.answered in exchange.requests:
                return answer
            else:
                prompt = f"{_NOT_THIS_BOX} {question}"

    @contextmanager
    def _watched(self) -> Iterator[_Exchange]:
        """ipykernel shows its caller neither message, so they are read as they pass its session."""
        session, exchange = self._kernel.session, _Exchange()
        send, receive = session.send, session.recv

        def sending(*arguments: Any, **keywords: Any) -> Any:
            message = send(*arguments, **keywords)
            if message and message.get("msg_type") == "input_request":
                exchange.requests.add(message["header"]["msg_id"])
            return message

        def receiving(*arguments: Any, **keywords: Any) -> Any:
            sender, message = receive(*arguments, **keywords)
            if message and message["msg_type"] == "input_reply":
                parent = message["parent_header"]
                exchange.answered = parent["msg_id"] if parent.get("msg_type") == "input_request" else None
            return sender, message

        session.send, session.recv = sending, receiving
        try:
            yield exchange
        finally:
            session.send, session.recv = send, receive
