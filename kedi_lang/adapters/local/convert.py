"""Writes a Llama checkpoint as a Q8_0 GGUF file, one tensor in memory at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from math import prod
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from kedi_lang.adapters.local.checkpoint import Checkpoint, StoredTensor, Unconvertible

_F32, _Q8_0 = gguf.GGMLQuantizationType.F32, gguf.GGMLQuantizationType.Q8_0
_LAYER_TENSORS = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def convert(checkpoint: Checkpoint, target: Path, report: Callable[[int, int], None]) -> None:
    """`report` is told how many tensors are done and how many there are."""

    def adapted(name: str, values: NDArray[np.float32]) -> NDArray[np.float32]:
        is_rotated = name.endswith(("attn_q.weight", "attn_k.weight"))
        return _interleave(values, _head_size(checkpoint)) if is_rotated else values

    tensors = _rename(checkpoint)
    with closing(gguf.GGUFWriter(target, checkpoint.config["model_type"])) as writer:
        _add_dimensions(writer, checkpoint)
        _add_vocabulary(writer, checkpoint, size=tensors["token_embd.weight"].shape[0])
        stretch = {"rope_freqs.weight": _llama3_stretch(checkpoint)} if checkpoint.rope_type == "llama3" else {}
        write_tensors(writer, tensors, report, adapted=adapted, computed=stretch)


def write_tensors(
    writer: gguf.GGUFWriter,
    tensors: Mapping[str, StoredTensor],
    report: Callable[[int, int], None],
    *,
    adapted: Callable[[str, NDArray[np.float32]], NDArray[np.float32]] = lambda name, values: values,
    computed: Mapping[str, NDArray[np.float32]] = {},
) -> None:
    """Writes the whole file, so `writer` must have all else by now."""
    encodings = {name: _F32 if "position_embd" in name else _encoding(tensor) for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        block_size, block_bytes = gguf.GGML_QUANT_SIZES[encodings[name]]
        size = prod(tensor.shape) // block_size * block_bytes
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, encodings[name])
    for name, values in computed.items():
        writer.add_tensor_info(name, values.shape, values.dtype, values.nbytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for done, (name, tensor) in enumerate(tensors.items()):
        report(done, len(tensors))
        writer.write_tensor_data(gguf.quantize(adapted(name, tensor.read()), encodings[name]))
    for values in computed.values():
        writer.write_tensor_data(values)


def _rename(checkpoint: Checkpoint) -> dict[str, StoredTensor]:
    stored = checkpoint.tensors()
    names = {"model.embed_tokens.weight": "token_embd.weight", "model.norm.weight": "output_norm.weight"}
    if checkpoint.config.get("tie_word_embeddings"):
        stored.pop("lm_head.weight", None)
    else:
        names["lm_head.weight"] = "output.weight"
    for layer in range(checkpoint.config["num_hidden_layers"]):
        stored.pop(f"model.layers.{layer}.self_attn.rotary_emb.inv_freq", None)
        for theirs, ours in _LAYER_TENSORS.items():
            names[f"model.layers.{layer}.{theirs}.weight"] = f"blk.{layer}.{ours}.weight"
    if missing := names.keys() - stored.keys():
        raise Unconvertible(f"it lacks the tensor {min(missing)}")
    if unknown := stored.keys() - names.keys():
        raise Unconvertible(f"it has the tensor {min(unknown)}, which Llama lacks")
    return {ours: stored[theirs] for theirs, ours in names.items()}


def _encoding(tensor: StoredTensor) -> gguf.GGMLQuantizationType:
    block_size, _ = gguf.GGML_QUANT_SIZES[_Q8_0]
    return _Q8_0 if len(tensor.shape) == 2 and tensor.shape[1] % block_size == 0 else _F32


def _interleave(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Transformers rotates the two halves of a head against each other, and llama.cpp neighbouring rows."""
    return weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _head_size(checkpoint: Checkpoint) -> int:
    config = checkpoint.config
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _rope_base(checkpoint: Checkpoint) -> float:
    return float(checkpoint.rope.get("rope_theta", checkpoint.config.get("rope_theta", 10_000)))


def _llama3_stretch(checkpoint: Checkpoint) -> NDArray[np.float32]:
    """What each rotary frequency is divided by: slow ones by the whole factor, fast ones by one."""
    rope, size = checkpoint.rope, _head_size(checkpoint)
    wavelengths = 2 * np.pi * _rope_base(checkpoint) ** (np.arange(0, size, 2) / size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    kept = np.clip((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"]), 0, 1)
    return np.asarray(1 / ((1 - kept) / rope["factor"] + kept), dtype=np.float32)


def _add_dimensions(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config, head_size = checkpoint.config, _head_size(checkpoint)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(_rope_base(checkpoint))


def _add_vocabulary(writer: gguf.GGUFWriter, checkpoint: Checkpoint, size: int) -> None:
    entries = {id_: (text, gguf.TokenType.NORMAL) for text, id_ in checkpoint.tokenizer["model"]["vocab"].items()}
    for added in checkpoint.tokenizer.get("added_tokens", []):
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    if max(entries) >= size:
        raise Unconvertible(f"its tokenizer has {max(entries) + 1:,} tokens and its weights {size:,}")
    tokens = [entries.get(id_, (f"[PAD{id_}]", gguf.TokenType.UNUSED)) for id_ in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(checkpoint.splitter)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    special = gguf.SpecialVocab(checkpoint.folder, load_merges=True, n_vocab=size)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)
