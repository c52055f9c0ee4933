"""A BERT of one layer with random weights, which reads each character as a token."""

import json
import string

import numpy as np

from tests.support.tiny_llama import write_safetensors

POSITIONS, INNER_WIDTH = 512, 16


def write_encoder(folder, width):
    folder.mkdir(parents=True)
    characters = string.ascii_letters + string.digits + string.punctuation
    tokens = ["[UNK]", "[CLS]", "[SEP]", *characters, *(f"##{one}" for one in characters)]
    config = {"model_type": "bert", "hidden_size": width, "num_hidden_layers": 1, "num_attention_heads": 1}
    tokenizer = {
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: number for number, token in enumerate(tokens)},
        },
    }
    config |= {"max_position_embeddings": POSITIONS, "layer_norm_eps": 1e-12}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], **tokenizer}))

    chance, layer = np.random.default_rng(0), "encoder.layer.0"
    weights = {"embeddings.word_embeddings.weight": chance.normal(size=(len(tokens), width))}
    shapes = dict.fromkeys(("self.query", "self.key", "self.value", "output.dense"), (width, width))
    shapes = {f"attention.{name}": shape for name, shape in shapes.items()}
    for name, shape in (
        shapes | {"intermediate.dense": (INNER_WIDTH, width), "output.dense": (width, INNER_WIDTH)}
    ).items():
        weights |= {f"{layer}.{name}.weight": chance.normal(0, 0.01, shape), f"{layer}.{name}.bias": np.zeros(shape[0])}
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        weights |= {f"{name}.LayerNorm.weight": np.ones(width), f"{name}.LayerNorm.bias": np.zeros(width)}
    write_safetensors(folder / "model.safetensors", {name: one.astype(np.float16) for name, one in weights.items()})
