"""Reads a folder of Llama safetensors, and refuses what a conversion would get wrong."""

from __future__ import annotations

import json
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHARD_INDEX = "model.safetensors.index.json"
SINGLE_SHARD = "model.safetensors"
REQUIRED_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
OPTIONAL_FILES = ("chat_template.jinja", "preprocessor_config.json", SHARD_INDEX)

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
_BYTES = {"type": "ByteLevel", "add_prefix_space": False}
# llama.cpp does not read a tokenizer's splitting rules: it has them built in, by name.
_SPLITTERS: dict[str, list[dict[str, Any]]] = {
    "gpt-2": [{**_BYTES, "use_regex": True}],
    "smollm": [{"type": "Digits", "individual_digits": True}, {**_BYTES, "use_regex": True}],
    "llama-bpe": [
        {"type": "Split", "pattern": {"Regex": _LLAMA3_WORDS}, "behavior": "Isolated", "invert": False},
        {**_BYTES, "use_regex": False},
    ],
}


class Unconvertible(Exception):
    """Says what about a checkpoint rules out a faithful conversion."""


@dataclass(frozen=True, slots=True)
class StoredTensor:
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self) -> NDArray[np.float32]:
        values = np.fromfile(self.file, _STORED_AS[self.dtype], prod(self.shape), offset=self.offset)
        if self.dtype == "BF16":
            # numpy has no bfloat16, which is the upper half of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(self.shape)


class Checkpoint:
    """Opening one reads the small files only, so a model is refused before its weights are downloaded."""

    def __init__(self, folder: Path, config: dict[str, Any] | None = None) -> None:
        self.folder = folder
        self.config = config or read_settings(self.folder, "config.json")
        self.rope: dict[str, Any] = self.config.get("rope_parameters") or self.config.get("rope_scaling") or {}
        self.rope_type: str = self.rope.get("rope_type", self.rope.get("type", "default"))
        self._check_architecture()
        self.tokenizer = read_settings(self.folder, "tokenizer.json")
        self.splitter = self._find_splitter()
        if not (
            read_settings(self.folder, "tokenizer_config.json").get("chat_template")
            or (folder / "chat_template.jinja").is_file()
        ):
            raise Unconvertible("it has no chat template, so it is not a model that follows instructions")

    @property
    def shards(self) -> list[str]:
        if not (self.folder / SHARD_INDEX).is_file():
            return [SINGLE_SHARD]
        names = sorted(set(read_settings(self.folder, SHARD_INDEX)["weight_map"].values()))
        if any(Path(name).name != name for name in names):
            raise Unconvertible(f"{SHARD_INDEX} names a file outside its folder")
        return names

    def tensors(self) -> dict[str, StoredTensor]:
        return {name: tensor for shard in self.shards for name, tensor in read_header(self.folder / shard).items()}

    def _check_architecture(self) -> None:
        config = self.config
        if config.get("model_type") not in ("llama", "smollm3"):
            raise Unconvertible(f"its architecture is {config.get('model_type')}, not llama or smollm3")
        # SmolLM3 is Llama without RoPE in some layers. llama.cpp does not read which: it leaves out every fourth.
        if any(bool(rotates) != bool(at % 4) for at, rotates in enumerate(config.get("no_rope_layers") or (), 1)):
            raise Unconvertible("its layers without RoPE are not every fourth")
        if config.get("quantization_config"):
            raise Unconvertible("its weights are already quantized")
        if config.get("hidden_act", "silu") != "silu":
            raise Unconvertible(f"its activation is {config['hidden_act']}, not silu")
        for option in ("attention_bias", "mlp_bias", "rope_interleaved", "use_sliding_window"):
            if config.get(option):
                raise Unconvertible(f"it sets {option}")
        if self.rope_type not in ("default", "llama3"):
            raise Unconvertible(f"it uses {self.rope_type} RoPE scaling")

    def _find_splitter(self) -> str:
        model = self.tokenizer["model"]
        if model.get("type") != "BPE" or model.get("byte_fallback"):
            kind = "SentencePiece" if model.get("byte_fallback") else model.get("type")
            raise Unconvertible(f"its tokenizer is {kind}, not byte-level BPE")
        if self.tokenizer.get("normalizer"):
            raise Unconvertible("its tokenizer normalizes text")
        splitter = self.tokenizer.get("pre_tokenizer") or {}
        steps = splitter.get("pretokenizers", [splitter])
        rules = [{key: value for key, value in step.items() if key != "trim_offsets"} for step in steps]
        for name, known in _SPLITTERS.items():
            if rules == known and bool(model.get("ignore_merges")) == (name == "llama-bpe"):
                return name
        raise Unconvertible("its tokenizer splits words unlike those of GPT-2, SmolLM and Llama 3")


def read_settings(folder: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except FileNotFoundError:
        raise Unconvertible(f"it has no {name}") from None
    except (ValueError, TypeError):
        raise Unconvertible(f"its {name} is not a JSON object") from None


def read_header(file: Path) -> dict[str, StoredTensor]:
    if not file.is_file():
        raise Unconvertible(f"it has no {file.name}")
    size = file.stat().st_size
    with file.open("rb") as stream:
        data_start = 8 + int.from_bytes(stream.read(8), "little")
        if data_start > size:
            raise Unconvertible(f"{file.name} is not a safetensors file")
        header = json.loads(stream.read(data_start - 8))
    # Older encoders store the numbers of their positions beside their weights.
    header = {name: entry for name, entry in header.items() if not name.endswith(("__metadata__", "position_ids"))}
    tensors = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        if entry["dtype"] not in _STORED_AS:
            raise Unconvertible(f"its tensor {name} holds {entry['dtype']} values")
        if data_start + end > size:
            raise Unconvertible(f"{file.name} is cut short")
        tensors[name] = StoredTensor(file, data_start + start, entry["dtype"], tuple(entry["shape"]))
    return tensors
