"""Runs a BERT-like network on its safetensors, with numpy.

These networks are a few matrix products. llama.cpp would need them converted, lacks MPNet, and opens a port for each.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kedi_lang.adapters.local.checkpoint import SINGLE_SHARD, Unconvertible, read_header, read_settings
from kedi_lang.adapters.local.vocabulary import Vocabulary
from kedi_lang.model.call_errors import SharedCallError

Floats = NDArray[np.float32]

_POOLING, _SENTENCE_SETTINGS = "1_Pooling/config.json", "sentence_bert_config.json"
SMALL_FILES = ("config.json", "tokenizer.json", _POOLING, _SENTENCE_SETTINGS)
# The row of the position table that the first token gets.
_FIRST_POSITION = {"bert": 0, "mpnet": 2, "roberta": 2, "xlm-roberta": 2, "deberta-v2": 0}
_AS_BERT_NAMES_THEM = {
    r"^(bert|roberta|mpnet|deberta)\.": "",
    r"_proj\.": ".",
    r"attn\.q\.": "self.query.",
    r"attn\.k\.": "self.key.",
    r"attn\.v\.": "self.value.",
    r"attn\.o\.": "output.dense.",
    r"attention\.LayerNorm": "attention.output.LayerNorm",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
}


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (Unconvertible, KeyError, TypeError, ValueError, OSError) as fault:
        cause = fault if isinstance(fault, Unconvertible) else f"its files are incomplete or damaged ({fault!r})"
        raise SharedCallError(
            f"cannot use {name} as an encoder: {cause}",
            hint="Name a BERT, RoBERTa or MPNet model with safetensors, as those of sentence-transformers are.",
        ) from None


class Layout:
    """What the small files say, so that a model is refused before its weights are downloaded."""

    def __init__(self, folder: Path) -> None:
        self.config = config = read_settings(folder, "config.json")
        if config.get("model_type") not in _FIRST_POSITION:
            raise Unconvertible(f"its architecture is {config.get('model_type')}")
        for option, usual in (("hidden_act", "gelu"), ("position_embedding_type", "absolute")):
            if config.get(option, usual) != usual:
                raise Unconvertible(f"its {option} is {config[option]}, not {usual}")
        if not (folder / "tokenizer.json").is_file():
            raise Unconvertible("it has no tokenizer.json")
        pooling, sentences = (
            read_settings(folder, name) if (folder / name).is_file() else {} for name in (_POOLING, _SENTENCE_SETTINGS)
        )
        self.first_position = _FIRST_POSITION[config["model_type"]]
        positions = config["max_position_embeddings"] - self.first_position
        self.most_tokens: int = min(positions, sentences.get("max_seq_length") or positions)
        self.pools_first_token = bool(pooling.get("pooling_mode_cls_token")) or pooling.get("pooling_mode") == "cls"


class Transformer:
    def __init__(self, folder: Path) -> None:
        self.layout = Layout(folder)
        self.width: int = self.layout.config["hidden_size"]
        self.vocabulary = Vocabulary(folder / "tokenizer.json", self.layout.most_tokens)
        self._heads: int = self.layout.config["num_attention_heads"]
        self._weights = {_renamed(name): tensor.read() for name, tensor in read_header(folder / SINGLE_SHARD).items()}
        self._distances = cache(self._project_distances)
        self.states([self.vocabulary.framed([])])

    def states(self, batch: Sequence[Sequence[int]]) -> list[Floats]:
        """A vector for each token of each text. The texts are laid end to end, so nothing is padded."""
        weights, lengths = self._weights, [len(ids) for ids in batch]
        states = weights["embeddings.word_embeddings.weight"][np.concatenate(batch)]
        if (positions := weights.get("embeddings.position_embeddings.weight")) is not None:
            states += np.concatenate([positions[self.layout.first_position :][:length] for length in lengths])
        if (types := weights.get("embeddings.token_type_embeddings.weight")) is not None:
            states += types[0]
        states = self._normalize(states, "embeddings.LayerNorm")
        for number in range(self.layout.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            states += self._linear(self._attend(states, layer, lengths), f"{layer}.attention.output.dense")
            states = self._normalize(states, f"{layer}.attention.output.LayerNorm")
            states += self._linear(_gelu(self._linear(states, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
            states = self._normalize(states, f"{layer}.output.LayerNorm")
        return np.split(states, np.cumsum(lengths)[:-1])

    def classify(self, first_tokens: Floats) -> Floats:
        """The logits of DeBERTa's classifying head."""
        return self._linear(_gelu(self._linear(first_tokens, "pooler.dense")), "classifier")

    def _attend(self, states: Floats, layer: str, lengths: list[int]) -> Floats:
        projected = [self._linear(states, f"{layer}.attention.self.{name}") for name in ("query", "key", "value")]
        result, start = np.empty_like(states), 0
        for length, run in groupby(lengths):
            count = len(list(run))
            rows = slice(start, start := start + count * length)
            query, key, value = (one[rows].reshape(count, length, self._heads, -1).swapaxes(1, 2) for one in projected)
            scores = self._scores(query, key, layer)
            scores -= scores.max(axis=2, keepdims=True)
            np.exp(scores, out=scores)
            scores /= scores.sum(axis=2, keepdims=True)
            result[rows] = (scores.swapaxes(2, 3) @ value).swapaxes(1, 2).reshape(-1, self.width)
        return result

    def _scores(self, query: Floats, key: Floats, layer: str) -> Floats:
        """By text, head, key and query. Keys come first, since numpy is slow to reduce a short last axis."""
        length, size = query.shape[2:]
        scores = key @ query.swapaxes(2, 3)
        if "encoder.rel_embeddings.weight" in self._weights:
            # DeBERTa adds how each query meets the distance, and how the distance meets each key.
            buckets, tokens = self._buckets(length), np.arange(length)
            near = slice(buckets.min(), buckets.max() + 1)
            as_query, as_key = (one[:, :, near] for one in self._distances(layer))
            scores += (query @ as_key)[:, :, tokens, buckets - near.start]
            scores += (key @ as_query)[:, :, tokens[:, None], buckets - near.start]
            size *= 3
        scores *= size**-0.5
        if (bias := self._distance_bias(length)) is not None:
            scores += bias
        return scores

    def _buckets(self, length: int) -> NDArray[np.intp]:
        """DeBERTa's, by key and query: one for each short distance, and wider ones beyond."""
        span, longest = self.layout.config["position_buckets"], self.layout.config["max_position_embeddings"] - 1
        behind, exact = -np.subtract.outer(np.arange(length), np.arange(length)), span // 2
        far = exact + np.ceil(np.log(np.maximum(abs(behind), exact) / exact) / np.log(longest / exact) * (exact - 1))
        return np.asarray(span + np.sign(behind) * np.where(abs(behind) <= exact, abs(behind), far), np.intp)

    def _project_distances(self, layer: str) -> list[Floats]:
        table = self._normalize(self._weights["encoder.rel_embeddings.weight"].copy(), "encoder.LayerNorm")
        projected = (self._linear(table, f"{layer}.attention.self.{name}") for name in ("query", "key"))
        return [one.T.reshape(self._heads, -1, len(table)).copy() for one in projected]

    def _distance_bias(self, length: int) -> Floats | None:
        """MPNet's, by head, key and query: 16 buckets each way, which widen from a distance of 8 to one of 128."""
        if (table := self._weights.get("encoder.relative_attention_bias.weight")) is None:
            return None
        ahead = np.subtract.outer(np.arange(length), np.arange(length))
        distance = np.abs(ahead)
        far = np.minimum(8 + 2 * np.log2(np.maximum(distance, 8) / 8), 15).astype(int)
        bias: Floats = table[np.where(distance < 8, distance, far) + 16 * (ahead > 0)]
        return bias.transpose(2, 0, 1)

    def _linear(self, states: Floats, name: str) -> Floats:
        result = states @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _normalize(self, states: Floats, name: str) -> Floats:
        states -= states.mean(axis=1, keepdims=True)
        variance = np.einsum("ij,ij->i", states, states)[:, None] / self.width
        states *= (variance + self.layout.config["layer_norm_eps"]) ** -0.5
        states *= self._weights[f"{name}.weight"]
        states += self._weights[f"{name}.bias"]
        return states


def _gelu(values: Floats) -> Floats:
    """By its tanh formula and in place, which is several times as fast as the error function."""
    gate = values * values
    gate *= 0.0356774
    gate += 0.7978846
    gate *= values
    np.tanh(gate, out=gate)
    gate += 1
    gate *= 0.5
    values *= gate
    return values


def _renamed(name: str) -> str:
    for theirs, ours in _AS_BERT_NAMES_THEM.items():
        name = re.sub(theirs, ours, name)
    return name
