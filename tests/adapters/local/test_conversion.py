import numpy as np
import pytest
from gguf import GGMLQuantizationType

from kedi_lang.adapters.local import convert
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.events import Notice
from tests.support.local_calls import LocalCaller
from tests.support.tiny_llama import HEAD_SIZE, HEADS, KV_HEADS, write_checkpoint

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 64,
}
ONE_TOKEN = {"max_tokens": 1}


def reference_logprobs(weights, tokens, stretched):
    """The next token's log-probabilities, computed as Transformers defines Llama."""
    w = {name.split(".")[-2]: array.astype(np.float64) for name, array in weights.items()}
    frequencies = 500.0 ** -(np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    if stretched:
        wavelengths = 2 * np.pi / frequencies
        smooth = (64 / wavelengths - 1) / (4 - 1)
        between = (1 - smooth) * frequencies / 8 + smooth * frequencies
        frequencies = np.select([wavelengths < 64 / 4, wavelengths > 64], [frequencies, frequencies / 8], between)
    angles = np.tile(np.outer(np.arange(len(tokens)), frequencies), 2)[:, None]

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * w[name]

    def heads(name):
        return (norm(x, "input_layernorm") @ w[name].T).reshape(len(tokens), -1, HEAD_SIZE)

    def rotate(h):
        first, second = np.split(h, 2, -1)
        return h * np.cos(angles) + np.concatenate([-second, first], -1) * np.sin(angles)

    x = w["embed_tokens"][tokens]
    keys, values = (np.repeat(h, HEADS // KV_HEADS, 1) for h in (rotate(heads("k_proj")), heads("v_proj")))
    attention = np.exp(np.einsum("hd,thd->th", rotate(heads("q_proj"))[-1], keys) / HEAD_SIZE**0.5)
    y = x[-1] + w["o_proj"] @ np.einsum("th,thd->hd", attention / attention.sum(0), values).ravel()
    gate, up = (w[name] @ norm(y, "post_attention_layernorm") for name in ("gate_proj", "up_proj"))
    logits = w["lm_head"] @ norm(y + w["down_proj"] @ (gate / (1 + np.exp(-gate)) * up), "norm")
    return logits - np.log(np.exp(logits).sum())


@pytest.mark.parametrize(("kind", "rope"), [("llama", None), ("llama", LLAMA3_ROPE), ("smollm3", None)])
def test_a_converted_model_computes_what_its_checkpoint_defines(tmp_path, home, kind, rope, monkeypatch):
    # Left unquantized, since rounding to 8 bits would hide a small mistake.
    monkeypatch.setattr(convert, "_encoding", lambda tensor: GGMLQuantizationType.F32)
    weights = write_checkpoint(tmp_path / "tiny", shards=3, config={"model_type": kind, "rope_scaling": rope})
    tokens = list(range(30, 70))
    with LocalCaller(f"local:{tmp_path / 'tiny'}") as caller:
        body = {"prompt": tokens, "max_tokens": 1, "n_probs": 20, "temperature": 0, "grammar": "root ::= [a-z]"}
        reply = caller.on_model(lambda model, waiter: model._server.handle_completions(body))
    likeliest = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    expected = reference_logprobs(weights, tokens, stretched=rope is not None)
    assert [token["logprob"] for token in likeliest] == pytest.approx(
        [expected[token["id"]] for token in likeliest], abs=0.01
    )


def test_a_folder_is_converted_once_and_again_when_it_changes(tiny_folder):
    def notices():
        with LocalCaller(f"local:{tiny_folder}") as caller:
            caller.raw("hi", settings=ONE_TOKEN)
            return len(caller.seen(Notice))

    assert (notices(), notices()) == (1, 0)
    write_checkpoint(tiny_folder, shards=2, config={"rope_theta": 10_000})
    assert notices() == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"config": {"model_type": "qwen2"}}, "architecture is qwen2"),
        ({"config": {"rope_scaling": {"type": "yarn"}}}, "yarn RoPE scaling"),
        ({"config": {"model_type": "smollm3", "no_rope_layers": [1, 0, 1, 0]}}, "not every fourth"),
        ({"config": {"attention_bias": True}}, "sets attention_bias"),
        ({"config": {"quantization_config": {"bits": 4}}}, "already quantized"),
        ({"config": {"hidden_size": "wide"}}, "incomplete or damaged"),
        ({"tokenizer": {"model": {"type": "BPE", "byte_fallback": True}}}, "tokenizer is SentencePiece"),
        ({"tokenizer": {"pre_tokenizer": {"type": "Whitespace"}}}, "splits words unlike"),
        ({"tensors": {"lm_head.weight": None}}, "lacks the tensor lm_head.weight"),
        ({"tensors": {"model.extra": np.zeros(2, np.float16)}}, "has the tensor model.extra"),
        ({"tensors": {"lm_head.weight": np.zeros(2, np.int8)}}, "holds I8 values"),
    ],
)
def test_what_cannot_be_converted_rightly_is_refused_by_name(tmp_path, home, changes, cause):
    write_checkpoint(tmp_path / "odd", **changes)
    with LocalCaller(f"local:{tmp_path / 'odd'}") as caller, pytest.raises(SharedCallError, match=cause):
        caller.raw("hi")
    assert not list(home.rglob("*.gguf"))


def test_a_truncated_shard_is_refused(tiny_folder):
    shard = tiny_folder / "model-1.safetensors"
    shard.write_bytes(shard.read_bytes()[:-10])
    with LocalCaller(f"local:{tiny_folder}") as caller, pytest.raises(SharedCallError, match="is cut short"):
        caller.raw("hi")
