"""A loaded model: messages to tokens, and tokens to a completion. Every method blocks, on one thread."""

from __future__ import annotations

import json
import os
import re
import secrets
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from kedi_lang.adapters.local.llama import API_KEY, BATCH_TOKENS, SLOTS, projector_of, start_server
from kedi_lang.adapters.local.room import Room
from kedi_lang.adapters.local.vision.native_route import NativeRoute, PicturePrompt
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.model.call_errors import ModelCallError

Turn = tuple[str, str]
"""A role and what it says."""

# No vocabulary averages this many, so a longer prompt is refused without the cost of tokenizing it.
_MOST_CHARACTERS_A_TOKEN = 32
_OVERWHELMING_BIAS = 100
_REMEMBERED_LINES = 10_000


@dataclass(slots=True)
class Completion:
    text: str = ""
    tokens: int = 0
    cached_tokens: int = 0
    ran_out: bool = False
    """It reached the token limit before its end."""
    chances: list[dict[str, Any]] = field(default_factory=list)
    """llama.cpp's entry for each token, if `n_probs` was asked for."""


class Model:
    def __init__(self, path: Path) -> None:
        self._server = start_server(path)
        self._address = self._server.listening_address.removeprefix("http://")
        self._recent_prompts: deque[list[int]] = deque(maxlen=8)
        self._lines: dict[str, list[int]] = {}
        self.leanings: dict[object, dict[str, float]] = {}
        """Its probabilities for the options of recent questions, asked without a text."""
        self.context: int = self._ask("/props")["default_generation_settings"]["n_ctx"]
        self.sees = projector_of(path).is_file()
        if self.sees:
            self._server = NativeRoute(self._server)
        self._room = Room(self.context)
        self._held: list[list[int]] = [[]] * SLOTS
        """The latest prompt of each slot."""
        # What the vocabulary puts before every text, such as a BOS token.
        self._opening: list[int] = self._ask("/tokenize", content="", add_special=True)["tokens"][:1]

    def close(self) -> None:
        self._server = None

    def tokenize(self, text: str, *, control: bool = False) -> list[int]:
        """Only with `control` does a string such as `<|im_end|>` become the control token of that name."""
        return list(self._ask("/tokenize", content=text, parse_special=control)["tokens"])

    def line_tokens(self, line: str) -> list[int]:
        """As `tokenize`, for a line that comes up in every row."""
        if len(self._lines) > _REMEMBERED_LINES:
            self._lines.clear()
        return self._lines.get(line) or self._lines.setdefault(line, self.tokenize(line))

    def encode(self, turns: Sequence[Turn]) -> list[int]:
        """The conversation in the model's own chat template, up to where the assistant speaks."""
        said = "\n".join(text for _, text in turns)
        if len(said) > self.context * _MOST_CHARACTERS_A_TOKEN:
            raise self.too_long(f"{len(said):,} characters")
        if self.tokenize(said) == self.tokenize(said, control=True):
            tokens = self.tokenize(self._render(turns), control=True)
        else:
            # The template is rendered around markers, so that only its own text yields control tokens.
            marker = secrets.token_hex(16)
            frame = self._render([(role, f"{marker}{index}{marker}") for index, (role, _) in enumerate(turns)])
            tokens = []
            for position, piece in enumerate(re.split(f"{marker}([0-9]+){marker}", frame)):
                tokens += self.tokenize(turns[int(piece)][1]) if position % 2 else self.tokenize(piece, control=True)
        return tokens if tokens[:1] == self._opening else self._opening + tokens

    def too_long(self, size: str) -> ModelCallError:
        return ModelCallError(
            f"the prompt has {size}, and the model's context holds {self.context:,} tokens, reply included",
            hint="Shorten or split the text, or choose a model with a longer context.",
        )

    def prepare(self, prompt: list[int], waiter: Waiter) -> None:
        """Make the answer to `prompt` independent of earlier calls, while reusing what they share with it.

        llama.cpp rounds a token that it evaluates alone differently from one in a batch. So tokens that were
        generated are dropped from its cache, and the end of the prompt is never left as a batch of one.
        """
        if isinstance(prompt, PicturePrompt):
            self._held[waiter.slot] = []
            return
        self._share_prefix(prompt, waiter)
        shared = [(_shared_length(prompt, earlier), len(earlier)) for earlier in self._recent_prompts.copy()]
        reused = max((length for length, _ in shared), default=0)
        if (reused, reused) in shared and reused < len(prompt):
            self.complete([*prompt[:reused], _other_than(prompt[reused])], 1, {}, waiter)
        if len(prompt) > 2 and (reused == len(prompt) or (len(prompt) - reused) % BATCH_TOKENS == 1):
            self.complete([*prompt[:-2], _other_than(prompt[-2]), prompt[-1]], 1, {}, waiter)
        self._recent_prompts.append(prompt)

    def complete(
        self,
        prompt: list[int],
        max_tokens: int,
        options: Mapping[str, Any],
        waiter: Waiter,
        listen: Callable[[str], bool] = lambda _: False,
    ) -> Completion:
        """`listen` hears each piece of text, and ends the completion by returning true."""
        body = {**options, "prompt": prompt, "max_tokens": max_tokens, "id_slot": waiter.slot}
        with self._room.reserved(len(prompt) + max_tokens, waiter):
            return self._stream(body, waiter, listen)

    def _share_prefix(self, prompt: list[int], waiter: Waiter) -> None:
        """If another slot has much more of `prompt` than the waiter's, that part is copied and not read again."""
        if self._better_slot(prompt, waiter.slot) is not None:
            with self._room.reserved(self.context, waiter):
                if (source := self._better_slot(prompt, waiter.slot)) is not None:
                    prefix = self._held[source] = prompt[: _shared_length(prompt, self._held[source])]
                    # The other slot may not have read it yet, and what follows it there need not be copied.
                    self._stream({"prompt": prefix, "max_tokens": 1, "id_slot": source}, waiter, lambda _: False)
                    self._copy_slot(source, waiter.slot)
        self._held[waiter.slot] = prompt

    def _copy_slot(self, source: int, target: int) -> None:
        """llama.cpp does it only through a file. Where it cannot, as on a full disk, the slot reads for itself."""
        with suppress(ModelCallError, OSError):
            handle, file = tempfile.mkstemp(prefix="kedi-slot-")
            os.close(handle)
            try:
                self._ask(f"/slots/{source}?action=save", filename=Path(file).name)
                self._ask(f"/slots/{target}?action=restore", filename=Path(file).name)
            finally:
                os.unlink(file)

    def _better_slot(self, prompt: list[int], own: int) -> int | None:
        lengths = [_shared_length(prompt, held) for held in self._held]
        return lengths.index(max(lengths)) if max(lengths) - lengths[own] >= BATCH_TOKENS else None

    def _stream(self, body: Mapping[str, Any], waiter: Waiter, listen: Callable[[str], bool]) -> Completion:
        result = Completion()
        failures: list[Exception] = []

        def receive(chunk: dict[str, Any]) -> bool:
            # The library swallows what a callback raises.
            try:
                waiter.check()
                return _absorb(chunk, result, listen)
            except Exception as error:
                failures.append(error)
                return True

        try:
            self._server.handle_completions({**body, "stream": True, "return_progress": True}, receive)
        except (RuntimeError, ValueError) as error:
            raise _refusal(str(error)) from None
        if failures:
            raise failures.pop()
        return result

    def render_and_count(self, messages: list[dict[str, Any]]) -> tuple[str, int]:
        """For messages with pictures: the prompt with their markers, and its number of tokens."""
        body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
        tokens = self._ask("/v1/chat/completions/input_tokens", **body)["input_tokens"]
        return self._ask("/apply-template", **body)["prompt"], tokens

    def weigh(self, prompt: list[int], candidates: list[int], waiter: Waiter) -> tuple[dict[int, float], int]:
        """Each candidate's share of their probability to come next, and how many tokens were in the cache."""
        # One bias for all of them leaves their ratios alone, and makes them the only tokens that are reported.
        options = {
            "logit_bias": [[token, _OVERWHELMING_BIAS] for token in candidates],
            "samplers": ["top_k"],
            "top_k": len(candidates),
            "n_probs": len(candidates),
            "temperature": 1,
            "post_sampling_probs": True,
        }
        completion = self.complete(prompt, 1, options, waiter)
        # A token that is part of a character is not reported.
        found = {one["id"]: one["prob"] for entry in completion.chances for one in entry["top_probs"]}
        return found, completion.cached_tokens

    def _render(self, turns: Sequence[Turn]) -> str:
        # llama.cpp's own template engine renders it, so a downloaded template cannot reach Python.
        messages = [{"role": role, "content": text} for role, text in turns]
        reply = self._ask("/apply-template", messages=messages, chat_template_kwargs={"enable_thinking": False})
        return str(reply["prompt"])

    def _ask(self, route: str, **body: Any) -> Any:
        """For what the library offers only over its port."""
        payload = json.dumps(body, ensure_ascii=False).encode(errors="replace") if body else None
        with closing(HTTPConnection(self._address)) as connection:
            connection.request("POST" if body else "GET", route, payload, {"Authorization": f"Bearer {API_KEY}"})
            reply = json.load(connection.getresponse())
        if "error" in reply:
            raise _refusal(reply["error"]["message"])
        return reply


def _absorb(chunk: dict[str, Any], result: Completion, listen: Callable[[str], bool]) -> bool:
    if "choices" not in chunk:
        raise _refusal(chunk.get("error", chunk).get("message", chunk))
    choice = chunk["choices"][0]
    if "prompt_progress" in chunk:
        result.cached_tokens = chunk["prompt_progress"]["cache"]
        return False
    result.tokens = chunk["usage"]["completion_tokens"] if "usage" in chunk else result.tokens + 1
    result.ran_out = choice["finish_reason"] == "length"
    result.text += choice["text"]
    result.chances += (choice.get("logprobs") or {}).get("content") or ()
    return bool(choice["text"]) and listen(choice["text"])


def _refusal(message: str) -> ModelCallError:
    return ModelCallError(f"the embedded model refused the request: {message}")


def _other_than(token: int) -> int:
    return 0 if token else 1


def _shared_length(first: list[int], second: list[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
