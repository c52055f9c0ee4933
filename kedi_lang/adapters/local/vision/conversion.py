"""Converts SmolVLM: a Llama, which the usual converter takes, and a SigLIP encoder that becomes its projector file."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import gguf

from kedi_lang.adapters.local.checkpoint import Checkpoint, StoredTensor, Unconvertible, read_settings
from kedi_lang.adapters.local.convert import write_tensors

_TEXT, _VISION = "model.text_model.", "model.vision_model."
_PROJECTION = "model.connector.modality_projection.proj.weight"
_OUTER_TENSORS = {
    "embeddings.patch_embedding.weight": "v.patch_embd.weight",
    "embeddings.patch_embedding.bias": "v.patch_embd.bias",
    "embeddings.position_embedding.weight": "v.position_embd.weight",
    "post_layernorm.weight": "v.post_ln.weight",
    "post_layernorm.bias": "v.post_ln.bias",
}
_LAYER_TENSORS = {
    "layer_norm1": "ln1",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.out_proj": "attn_out",
    "layer_norm2": "ln2",
    "mlp.fc1": "ffn_up",
    "mlp.fc2": "ffn_down",
}


def open_checkpoint(folder: Path) -> Checkpoint:
    sees = read_settings(folder, "config.json").get("model_type") == "idefics3"
    return VisionCheckpoint(folder) if sees else Checkpoint(folder)


class VisionCheckpoint(Checkpoint):
    """As a `Checkpoint`, it is the language model alone."""

    def __init__(self, folder: Path) -> None:
        whole = read_settings(folder, "config.json")
        super().__init__(folder, whole["text_config"])
        self._vision, self._scale_factor = whole["vision_config"], whole["scale_factor"]
        self._preparation = read_settings(folder, "preprocessor_config.json")
        if self._vision.get("hidden_act", "gelu_pytorch_tanh") != "gelu_pytorch_tanh":
            raise Unconvertible(f"its picture encoder's activation is {self._vision['hidden_act']}")

    def tensors(self) -> dict[str, StoredTensor]:
        stored = super().tensors().items()
        return {
            name.replace(_TEXT, "model."): one for name, one in stored if not name.startswith((_VISION, _PROJECTION))
        }

    def write_projector(self, target: Path, report: Callable[[int, int], None]) -> None:
        tensors = self._projector_tensors()
        with closing(gguf.GGUFWriter(target, "clip")) as writer:
            self._describe(writer)
            write_tensors(writer, tensors, report)

    def _projector_tensors(self) -> dict[str, StoredTensor]:
        names = {_PROJECTION: "mm.model.fc.weight"} | {_VISION + key: ours for key, ours in _OUTER_TENSORS.items()}
        for layer in range(self._vision["num_hidden_layers"]):
            for theirs, ours in _LAYER_TENSORS.items():
                for part in ("weight", "bias"):
                    names[f"{_VISION}encoder.layers.{layer}.{theirs}.{part}"] = f"v.blk.{layer}.{ours}.{part}"
        stored = super().tensors()
        if missing := names.keys() - stored.keys():
            raise Unconvertible(f"it lacks the tensor {min(missing)}")
        return {ours: stored[theirs] for theirs, ours in names.items()}

    def _describe(self, writer: gguf.GGUFWriter) -> None:
        vision, preparation = self._vision, self._preparation
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_projection_dim(self.config["hidden_size"])
        writer.add_vision_projector_scale_factor(self._scale_factor)
        writer.add_vision_image_size(vision["image_size"])
        writer.add_vision_patch_size(vision["patch_size"])
        writer.add_vision_embedding_length(vision["hidden_size"])
        writer.add_vision_feed_forward_length(vision["intermediate_size"])
        writer.add_vision_block_count(vision["num_hidden_layers"])
        writer.add_vision_head_count(vision["num_attention_heads"])
        writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
        writer.add_vision_use_gelu(True)
        writer.add_vision_image_mean(preparation["image_mean"])
        writer.add_vision_image_std(preparation["image_std"])
        # With the model's own 2048, llama.cpp would blow the smallest picture up to 16 squares.
        writer.add_vision_preproc_image_size(0)
