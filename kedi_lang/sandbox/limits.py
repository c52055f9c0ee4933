"""What one piece of code may use, and how it fails."""

from __future__ import annotations

from dataclasses import dataclass

# Python makes no text of a number with more than 4,300 digits.
_WRITABLE_BITS = 14_000


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float = 60
    """Of running, and as many again of sleep. Waiting for a host function does not count."""
    watchdog_seconds: float | None = None
    """A worker that says nothing for this long is killed. In any case that happens a second after `seconds`."""
    memory_bytes: int = 256 * 2**20
    recursion: int = 1000
    code_chars: int = 20_000
    calls: int = 64
    """Of host functions."""
    print_bytes: int = 256_000
    value_bytes: int = 8_000_000
    """This and the next two hold for each value that leaves the sandbox: the result, or the arguments of a call."""
    value_depth: int = 64
    value_nodes: int = 100_000


class CodeError(RuntimeError):
    """The code was refused or failed. The message is written for its author."""

    printed = ""
    """What it had printed by then."""


class LimitError(CodeError):
    """The code passed a limit, or its worker died."""


class CatchableError(RuntimeError):
    """From a host function, this reaches the code as a `RuntimeError`. Any other error ends the run."""


def check_size(value: object, limits: Limits, what: str) -> None:
    """A list that holds another many times is small in the sandbox, and may be vast when it is written out."""
    size = nodes = 0
    waiting = [(value, 0)]
    while waiting:
        item, depth = waiting.pop()
        if depth > limits.value_depth:
            raise LimitError(f"{what} is nested more than {limits.value_depth} deep")
        # An instance of a class that the code defined.
        item = getattr(item, "attributes", item)
        if isinstance(item, dict | list | tuple | set | frozenset):
            if (nodes := nodes + len(item)) > limits.value_nodes:
                raise LimitError(f"{what} holds more than {limits.value_nodes:,} values")
            members = (*item, *item.values()) if isinstance(item, dict) else item
            waiting += ((member, depth + 1) for member in members)
        elif isinstance(item, int) and item.bit_length() > _WRITABLE_BITS:
            raise LimitError(f"{what} holds a number with too many digits to be written out")
        elif (size := size + _bytes_in(item)) > limits.value_bytes:
            raise LimitError(f"{what} is larger than {limits.value_bytes:,} bytes")


def _bytes_in(item: object) -> int:
    if isinstance(item, str):
        return len(item.encode(errors="replace"))
    return len(item) if isinstance(item, bytes) else item.bit_length() // 3 if isinstance(item, int) else 8
