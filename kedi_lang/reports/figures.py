"""The one way in which a count, a cost, a share, a duration and a size are written."""

from __future__ import annotations

from kedi_lang.model.usage import dollars

__all__ = ["counted", "dollars", "duration", "file_size", "joined", "share"]


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 call`, `1,200 calls`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def share(fraction: float, decimals: int = 1) -> str:
    """`87.5%`. Only none is 0% and only all is 100%, however near a share comes."""
    step = 10**-decimals / 100
    return f"{min(max(fraction, step), 1 - step) if 0 < fraction < 1 else fraction:.{decimals}%}"


def duration(seconds: float, *, is_rough: bool = False) -> str:
    """`0.42 s`, `35 s`, `12 min`, `2.5 h`. A rough one, such as a forecast, has no parts of a second."""
    if seconds < 120:
        return f"{seconds:.{0 if is_rough or seconds >= 10 else 2}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def file_size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.1f} kB"


def joined(*facts: object) -> str:
    """Facts on one line, without the empty ones: `joined(name, failed and f"{failed} failed")`."""
    return " · ".join(str(fact) for fact in facts if fact)
