"""What is known of a reply before the chat model is asked, and how a choice is drawn from its probabilities."""

from __future__ import annotations

import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kedi_lang.adapters.local.classifier.fields import Field, Path, put

MANY_OPTIONS = 12
"""A small chat model does not tell more than these apart."""

TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


class Opinion(NamedTuple):
    chances: Mapping[str, float]
    """By each option's JSON."""
    is_final: bool


@dataclass(slots=True)
class Findings:
    fields: Sequence[Field] = ()
    values: dict[Path, Any] = field(default_factory=dict)
    hints: dict[Path, Mapping[str, float]] = field(default_factory=dict)
    """Opinions that the chat model's is weighed with."""
    confidence: float = 1.0
    has_choice: bool = False
    chances: dict[str, float] = field(default_factory=dict)
    """The confidence in each capture."""

    def rate(self, capture: str, chance: float) -> None:
        self.chances[capture] = round(self.chances.get(capture, 1.0) * chance, 6)

    def add(self, path: Path, opinion: Opinion, settings: Mapping[str, Any]) -> None:
        if opinion.is_final:
            chosen = draw(opinion.chances, settings)
            self.values[path], self.has_choice = json.loads(chosen), True
            self.confidence *= opinion.chances[chosen]
            self.rate(path[0], opinion.chances[chosen])
        else:
            self.hints[path] = opinion.chances

    def settles(self, capture: str) -> bool:
        return bool(self.values) and all(one.path in self.values for one in self.fields if one.path[0] == capture)

    def whole_reply(self) -> str | None:
        """`None` unless every value was found."""
        reply: dict[str, Any] = {}
        for one in self.fields:
            if one.path not in self.values:
                return None
            put(reply, one.path, self.values[one.path])
        return json.dumps(reply, ensure_ascii=False) if reply else None

    def json_of(self, capture: str, written: str = "{}") -> str:
        """The capture's JSON: what the chat model has `written`, with the values that were found in their places."""
        found = {path: value for path, value in self.values.items() if path[0] == capture}
        if not found:
            return written
        reply = {capture: json.loads(written)}
        for path, value in found.items():
            put(reply, path, value)
        return json.dumps(reply[capture], ensure_ascii=False)


def draw(chances: Mapping[str, float], settings: Mapping[str, Any]) -> str:
    likeliest = max(chances, key=chances.__getitem__)
    if (temperature := settings.get("temperature") or 0) <= 0:
        return likeliest
    weights = [(chance / chances[likeliest]) ** (1 / temperature) for chance in chances.values()]
    seed = settings.get("seed")
    # With the seed alone, every row would draw the same number.
    return random.Random(None if seed is None else f"{seed} {chances}").choices(list(chances), weights)[0]


def truth_of(options: Mapping[Any, str]) -> list[bool] | None:
    """What each option says, if they are a plain yes and no."""
    truths = [TRUTHS.get(str(label).lower()) for label, meaning in options.items() if not meaning]
    return [bool(truth) for truth in truths] if len(options) == 2 and set(truths) == {True, False} else None
