"""A Llama checkpoint of a few hundred kilobytes with random weights, and a model hub on loopback that serves it."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from gguf.vocab import bytes_to_unicode

WIDTH, HEADS, KV_HEADS, HEAD_SIZE = 64, 4, 2, 16
TEMPLATE = "{% for m in messages %}<|start|>{{ m['role'] }} {{ m['content'] }}<|end|>{% endfor %}<|start|>"


def write_checkpoint(folder, *, shards=1, config=None, tokenizer=None, tensors=None):
    """Returns the weights. `config`, `tokenizer` and `tensors` replace entries, and `None` removes a tensor."""
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary = [*sorted(bytes_to_unicode().values()), "th", "<|start|>", "<|end|>"]
    files = {
        "config.json": {
            "model_type": "llama",
            "hidden_size": WIDTH,
            "intermediate_size": 80,
            "num_hidden_layers": 1,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "max_position_embeddings": 1024,
            "rms_norm_eps": 1e-5,
            "rope_theta": 500,
            **(config or {}),
        },
        "tokenizer.json": {
            "model": {"type": "BPE", "vocab": {text: i for i, text in enumerate(vocabulary[:-2])}, "merges": ["t h"]},
            "added_tokens": [{"id": i, "content": vocabulary[i], "special": True} for i in (257, 258)],
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
            **(tokenizer or {}),
        },
        "tokenizer_config.json": {"chat_template": TEMPLATE, "bos_token": "<|start|>", "eos_token": "<|end|>"},
    }
    weights = {
        name: array for name, array in (_weights(len(vocabulary)) | (tensors or {})).items() if array is not None
    }
    names = ["model.safetensors"] if shards == 1 else [f"model-{n}.safetensors" for n in range(shards)]
    homes = {name: names[index % shards] for index, name in enumerate(weights)}
    if shards > 1:
        files["model.safetensors.index.json"] = {"weight_map": homes}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    for shard in names:
        write_safetensors(folder / shard, {name: weights[name] for name in weights if homes[name] == shard})
    return weights


def _weights(tokens):
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (KV_HEADS * HEAD_SIZE, WIDTH),
        "self_attn.v_proj": (KV_HEADS * HEAD_SIZE, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (80, WIDTH),
        "mlp.up_proj": (80, WIDTH),
        "mlp.down_proj": (WIDTH, 80),
    }
    shapes = {"model.embed_tokens": (tokens, WIDTH), "model.norm": (WIDTH,), "lm_head": (tokens, WIDTH)}
    shapes |= {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    return {
        f"{name}.weight": random.normal(1 if len(shape) == 1 else 0, 0.2, shape).astype(np.float16)
        for name, shape in shapes.items()
    }


def write_safetensors(path, weights):
    header, data = {}, b""
    for name, array in weights.items():
        dtype = {"float16": "F16", "int8": "I8"}[array.dtype.name]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    encoded = json.dumps(header).encode()
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


class FakeHub(ThreadingHTTPServer):
    """Serves the files of `folder` as the repository `acme/tiny`."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.tamper = lambda name, body: body
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def downloads(self, name):
        """The offset at which each download of the file began."""
        return [start for method, file, start in self.requests if (method, file) == ("GET", name)]


class _HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        repository, _, rest = self.path.partition("/resolve/")
        file = self.server.folder / rest.partition("/")[2]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.command, file.name, start))
        if repository != "/acme/tiny" or not file.is_file():
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound" if repository == "/acme/tiny" else "RepoNotFound")
            self.end_headers()
            return
        body = file.read_bytes()
        self.send_response(206 if start else 200)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("X-HF-Warning", "unauthenticated; Please set a token")
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(self.server.tamper(file.name, body[start:]))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
