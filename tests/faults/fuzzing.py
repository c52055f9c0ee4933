"""Damages small valid inputs at random, and collects every way in which a reader breaks its contract."""

import random
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Target(NamedTuple):
    damaged: Callable[[random.Random], str | bytes]
    read: Callable[[str | bytes], str]
    """Gives `read` or `refused`. Whatever it raises is a finding."""


@dataclass
class Findings:
    outcomes: Counter = field(default_factory=Counter)
    faults: dict = field(default_factory=dict)
    """The shortest input for each kind of exception and the line that raised it."""
    slowest: float = 0.0
    was_interrupted: bool = False


def fuzz(target, count, seed):
    """An input that has been tried before is not counted. An interrupt gives what has been found so far."""
    findings = Findings()
    try:
        _fuzz(target, count, random.Random(seed), findings)
    except KeyboardInterrupt:
        findings.was_interrupted = True
    return findings


def _fuzz(target, count, chance, findings):
    seen = set()
    while len(seen) < count:
        if hash(given := target.damaged(chance)) in seen:
            continue
        seen.add(hash(given))
        started = time.thread_time()
        try:
            findings.outcomes[target.read(given)] += 1
        except Exception as error:
            findings.outcomes["faults"] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            findings.faults[place] = min(findings.faults.get(place, given), given, key=len)
        findings.slowest = max(findings.slowest, time.thread_time() - started)


def edited(chance: random.Random, seeds: Sequence, pieces: Sequence):
    """One of the seeds, which are all text or all bytes, after one to three edits."""
    text = chance.choice(seeds)
    for _ in range(chance.choice((1, 1, 2, 3))):
        start = chance.randint(0, len(text))
        end = start + chance.choice((0, 0, 1, 1, 2, 5, 20))
        match chance.randrange(8):
            case 0:
                new = text[:0]
            case 1:
                new = text[start:end] * chance.randint(2, 4)
            case 2:
                other = chance.choice(seeds)
                new = other[chance.randint(0, len(other)) :][: chance.randint(1, 30)]
            case 3:
                new, end = text[:0], len(text)
            case 4:
                new = (
                    chance.randbytes(1) if isinstance(text, bytes) else chr(chance.getrandbits(chance.choice((7, 16))))
                )
            case _:
                new = chance.choice(pieces)
        text = text[:start] + new + text[end:]
    return text


WRONG_VALUES = (None, True, 0, -1, 1.5, 2, 10**400, float("nan"), "", "\ud800", "tool", [], [[]], {}, {"a": 1})


def with_wrong_member(chance: random.Random, value, wrong_values=WRONG_VALUES):
    """A copy of JSON data in which one member, at any depth, is missing or has another value."""
    if not isinstance(value, dict | list) or not value:
        return chance.choice(wrong_values)
    copy = value.copy()
    key = chance.choice(list(value)) if isinstance(value, dict) else chance.randrange(len(value))
    match chance.randrange(8):
        case 0:
            del copy[key]
        case 1:
            copy[key] = chance.choice(wrong_values)
        case _:
            copy[key] = with_wrong_member(chance, value[key], wrong_values)
    return copy
