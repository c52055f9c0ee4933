"""One reply in the making: its settings, its token counts and the ways it can fail to end."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Container, Mapping
from typing import Any

from pydantic_core import from_json

from kedi_lang.adapters.local.model import Completion, Model
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.events import Notice
from kedi_lang.model.usage import Usage

Listener = Callable[[str], None]

_GREEDY = {"temperature": 0, "top_k": 0, "top_p": 1, "min_p": 0}
_SAMPLING = ("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty", "logit_bias")
_EXTRA_SAMPLING = ("top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n")
# A value may copy the whole prompt and add this much; past that the model is rambling.
_SPARE_VALUE_TOKENS = 512
# Read backwards from the end of a reply: one stretch of text, four times or more.
_REPEATS = re.compile(r"(.{1,400}?)\1{3,}", re.DOTALL)
_SHORTEST_LOOP = 120
_STRING = r'"(?:[^"\\]|\\.)*"'
_MEMBER_OR_STRING = re.compile(rf"(?P<name>{_STRING})\s*:\s*(?P<scalar>{_STRING}|[-+.\w]+|)|{_STRING}")
_NUMBER = re.compile(r" -?[\d,.]+ [A-Za-z]+")


class Writer:
    def __init__(
        self,
        model: Model,
        waiter: Waiter,
        settings: Mapping[str, Any],
        listen: Listener | None = None,
        *,
        rates: bool = False,
    ) -> None:
        self.model, self.settings = model, settings
        self.chance = 1.0
        """If it `rates`, the probability of what it wrote last."""
        self.replaced: Container[str] = ()
        """Fields whose values, once written, give way to the classifier's."""
        self.listen: Listener = listen or (lambda _: None)
        self.reached_max_tokens = False
        self._waiter = waiter
        extra = settings.get("extra_body") or {}
        self._options = {
            **_GREEDY,
            "n_probs": int(rates),
            **{name: extra[name] for name in _EXTRA_SAMPLING if name in extra},
            **{name: settings[name] for name in _SAMPLING if settings.get(name) is not None},
        }
        stops = settings.get("stop_sequences") or settings.get("stop") or []
        self._stops = [stops] if isinstance(stops, str) else list(stops)
        self._max_tokens: int | None = settings.get("max_tokens")
        self._input_tokens = self._cached_tokens = self._output_tokens = 0
        waiter.limit_time(settings.get("timeout"))

    @property
    def usage(self) -> Usage:
        return Usage(self._input_tokens, self._output_tokens, self._cached_tokens, cost=0.0)

    def text(self, prompt: list[int], source: str) -> str:
        """Free text. `source` is what the user wrote, whose own repetitions the model may copy."""
        completion, looped = self._complete(
            prompt, {"stop": self._stops}, self.model.context, None if self._max_tokens else source, self.listen
        )
        if completion.ran_out and not self.reached_max_tokens:
            raise self._cut_short(prompt, completion)
        return looped or completion.text

    def constrained(self, prompt: list[int], grammar: str, source: str | None) -> str:
        """One line under `grammar`.

        A JSON value that starts to repeat itself is closed, unless `source` is `None`.
        """
        options = {"grammar": grammar, "stop": ["\n"]}
        completion, looped = self._complete(prompt, options, len(prompt) + _SPARE_VALUE_TOKENS, source, lambda _: None)
        if completion.ran_out:
            raise self._cut_short(prompt, completion)
        return _close_json(looped) if looped else completion.text.strip()

    def weigh(self, prompt: list[int], candidates: list[int]) -> dict[int, float]:
        """Each candidate's share of their probability to come next."""
        is_first = self._begin(prompt)
        shares, cached_tokens = self.model.weigh(prompt, candidates, self._waiter)
        if is_first:
            self._input_tokens, self._cached_tokens = len(prompt), cached_tokens
        return shares

    def count(self, chosen: str) -> None:
        self._output_tokens += len(self.model.line_tokens(chosen))

    def aside(self) -> Writer:
        """For a prompt that is no part of the reply."""
        return Writer(self.model, self._waiter, self.settings)

    def _begin(self, prompt: list[int]) -> bool:
        if len(prompt) + 1 >= self.model.context:
            raise self.model.too_long(f"{len(prompt):,} tokens")
        if not self._input_tokens:
            self.model.prepare(prompt, self._waiter)
        return not self._input_tokens

    def _complete(
        self, prompt: list[int], options: Mapping[str, Any], most: int, source: str | None, listen: Listener
    ) -> tuple[Completion, str | None]:
        is_first, room = self._begin(prompt), self.model.context - len(prompt) - 1
        allowed = most if self._max_tokens is None else self._max_tokens - self._output_tokens
        written, looped = "", None

        def hear(piece: str) -> bool:
            nonlocal written, looped
            written += piece
            listen(piece)
            looped = None if source is None else before_loop(written, source)
            return looped is not None

        completion = Completion(ran_out=True)
        if allowed > 0:
            completion = self.model.complete(
                prompt, min(room, allowed), {**self._options, **options}, self._waiter, hear
            )
        if is_first:
            self._input_tokens, self._cached_tokens = len(prompt), completion.cached_tokens
        self._output_tokens += completion.tokens
        self.chance = _chance_of(completion, self.replaced)
        self.reached_max_tokens = completion.ran_out and self._max_tokens is not None and allowed <= room
        if looped:
            warning = "The embedded model began to repeat itself, so its reply ends where the repetition starts."
            self._waiter.emit(Notice(warning, is_warning=True))
        return completion, looped

    def _cut_short(self, prompt: list[int], completion: Completion) -> InvalidReplyError:
        if self.reached_max_tokens:
            return InvalidReplyError(f"the reply was cut short at max_tokens ({self._max_tokens})", hint="Raise it.")
        if len(prompt) + completion.tokens + 1 >= self.model.context:
            return InvalidReplyError(
                f"the reply was cut short: the prompt's {len(prompt):,} tokens left it {completion.tokens:,} "
                f"of the model's context of {self.model.context:,}",
                hint="Shorten the prompt, ask for less, or choose a model with a longer context.",
            )
        return InvalidReplyError(
            f"the model had not finished a value after {completion.tokens:,} tokens",
            hint="Say how long the value should be, or set max_tokens to allow more.",
        )


def _chance_of(completion: Completion, replaced: Container[str]) -> float:
    """Quotes, commas and the names of fields are the grammar's doing, and so is a unit after a number."""
    is_value = str.isdigit if _NUMBER.fullmatch(completion.text) else str.isalnum
    written = "".join(entry["token"] for entry in completion.chances)
    if written.lstrip().startswith(("{", "[")):
        written = _MEMBER_OR_STRING.sub(lambda found: _value_alone(found, replaced), written)
    total, start = 0.0, 0
    for entry in completion.chances:
        token = written[start : (start := start + len(entry["token"]))]
        total += entry["logprob"] if any(map(is_value, token)) else 0
    return math.exp(total)


def _value_alone(found: re.Match[str], replaced: Container[str]) -> str:
    if not found["name"]:
        return found[0]
    return ("" if found["name"][1:-1] in replaced else found["scalar"]).rjust(len(found[0]))


def before_loop(text: str, source: str) -> str | None:
    """If `text` ends in a loop that is no copy from `source`, the text up to the end of the loop's first round."""
    repeats = _REPEATS.match(text[::-1])
    if not repeats or repeats.end() < _SHORTEST_LOOP or repeats[0][::-1] in source:
        return None
    period, start = len(repeats[1]), len(text) - repeats.end()
    while start and text[start - 1] == text[start - 1 + period]:
        start -= 1
    return text[: start + period]


def _close_json(text: str) -> str:
    text = text.strip()
    if not text.startswith(('"', "[", "{")):
        raise InvalidReplyError("the model wrote an endless number")
    value = from_json(text, allow_partial="trailing-strings" if text.startswith('"') else True)
    return json.dumps(value, ensure_ascii=False)
