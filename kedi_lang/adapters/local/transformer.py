"""Runs a BERT-like network on its safetensors, with numpy.

These networks are a few matrix products. llama.cpp would need them converted, lacks MPNet, and opens a port for each.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer, Truncation

from kedi_lang.adapters.local.checkpoint import SINGLE_SHARD, Unconvertible, read_header, read_settings
from kedi_lang.model.call_errors import SharedCallError

Floats = NDArray[np.float32]

_POOLING, _SENTENCE_SETTINGS = "1_Pooling/config.json", "sentence_bert_config.json"
SMALL_FILES = ("config.json", "tokenizer.json", _POOLING, _SENTENCE_SETTINGS)
# The row of the position table that the first token gets.
_FIRST_POSITION = {"bert": 0, "mpnet": 2, "roberta": 2, "xlm-roberta": 2}
_AS_BERT_NAMES_THEM = {
    r"^(bert|roberta|mpnet)\.": "",
    r"attn\.q\.": "self.query.",
    r"attn\.k\.": "self.key.",
    r"attn\.v\.": "self.value.",
    r"attn\.o\.": "output.dense.",
    r"attention\.LayerNorm": "attention.output.LayerNorm",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
}
# More than any text needs to fill the network's positions, so that a huge one is not tokenized whole.
_MOST_CHARACTERS_A_TOKEN = 32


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
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._weights = {_renamed(name): tensor.read() for name, tensor in read_header(folder / SINGLE_SHARD).items()}
        self.states(self.tokenize([""]))

    def tokenize(self, texts: Sequence[str]) -> list[Encoding]:
        """What does not fit the network is left out. A string such as `[SEP]` stays text."""
        most = self.layout.most_tokens
        clean = [text[: most * _MOST_CHARACTERS_A_TOKEN].encode(errors="replace").decode() for text in texts]
        return self.tokenizer.encode_batch(clean, encode_special_tokens=True, padding=None, truncation=Truncation(most))

    def states(self, batch: Sequence[Encoding]) -> Floats:
        """A vector for each token of each text. The texts have one length, so nothing is padded."""
        weights, ids = self._weights, np.array([one.ids for one in batch])
        count, length = ids.shape
        states = weights["embeddings.word_embeddings.weight"][ids]
        states += weights["embeddings.position_embeddings.weight"][self.layout.first_position :][:length]
        if (types := weights.get("embeddings.token_type_embeddings.weight")) is not None:
            states += types[0]
        states = self._normalize(states.reshape(-1, self.width), "embeddings.LayerNorm")
        bias = self._distance_bias(length)
        for number in range(self.layout.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            states += self._linear(self._attend(states, layer, count, bias), f"{layer}.attention.output.dense")
            states = self._normalize(states, f"{layer}.attention.output.LayerNorm")
            states += self._linear(_gelu(self._linear(states, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
            states = self._normalize(states, f"{layer}.output.LayerNorm")
        return states.reshape(count, length, self.width)

    def _attend(self, states: Floats, layer: str, count: int, bias: Floats | None) -> Floats:
        heads = self.layout.config["num_attention_heads"]
        query, key, value = (
            self._linear(states, f"{layer}.attention.self.{name}")
            .reshape(count, -1, heads, self.width // heads)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        # Keys come first, since numpy is slow to reduce a short last axis.
        scores = key @ query.swapaxes(2, 3)
        scores *= (self.width // heads) ** -0.5
        if bias is not None:
            scores += bias
        scores -= scores.max(axis=2, keepdims=True)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=2, keepdims=True)
        return (scores.swapaxes(2, 3) @ value).swapaxes(1, 2).reshape(states.shape)

    def _distance_bias(self, length: int) -> Floats | None:
        """MPNet's, by head, key and query: 16 buckets each way, which widen from a distance of 8 to one of 128."""
        if (table := self._weights.get("encoder.relative_attention_bias.weight")) is None:
            return None
        ahead = np.subtract.outer(np.arange(length), np.arange(length))
        distance = np.abs(ahead)
        far = np.minimum(8 + 2 * np.log2(np.maximum(distance, 8) / 8), 15).astype(int)
        return table[np.where(distance < 8, distance, far) + 16 * (ahead > 0)].transpose(2, 0, 1)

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
