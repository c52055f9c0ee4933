"""Texts to the token numbers of a BERT-like network, on either side of the break between tokenizers 0.2x and 1.0."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

# More than any text needs to fill the network's positions, so that a huge one is not tokenized whole.
_MOST_CHARACTERS_A_TOKEN = 32


class Vocabulary:
    """A string such as `[SEP]` never becomes a control token."""

    def __init__(self, file: Path, most_tokens: int) -> None:
        self.most_tokens = most_tokens
        tokenizer: Any = Tokenizer.from_file(str(file))
        self._options: dict[str, Any] = {}
        if hasattr(tokenizer, "compile"):
            tokenizer = tokenizer.compile()
            self._options = {"encode_special_tokens": True, "padding": None, "truncation": None}
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.encode_special_tokens = True
        self._tokenizer = tokenizer
        self._start, self._end = self._tokenizer.encode("", **self._options).ids

    def pieces(self, text: str) -> list[int]:
        clean = text[: self.most_tokens * _MOST_CHARACTERS_A_TOKEN].encode(errors="replace").decode()
        ids = self._tokenizer.encode(clean, add_special_tokens=False, **self._options).ids
        # A Unigram vocabulary has the control tokens among its ordinary pieces.
        return [one for one in ids if one not in (self._start, self._end)]

    def framed(self, first: Sequence[int], second: Sequence[int] = ()) -> list[int]:
        """The network's input for a text or a pair. What does not fit is left out, from the first text's end."""
        rest = [*second[: self.most_tokens // 2], self._end] if second else []
        return [self._start, *first[: self.most_tokens - 2 - len(rest)], self._end, *rest]
