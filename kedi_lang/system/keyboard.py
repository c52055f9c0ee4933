"""Asks whoever sits at the terminal."""

from __future__ import annotations

import sys


def ask_on_terminal(question: str) -> str | None:
    """Gives `None` at the end of the input. What was typed before the question showed is no answer to it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print(question, end=" ", file=sys.stderr, flush=True)
    return sys.stdin.readline() or None
