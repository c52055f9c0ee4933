"""Starts llama.cpp on a GGUF file."""

from __future__ import annotations

import importlib
import json
import os
import platform
import secrets
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.secrets import remember_secret
from kedi_lang.system.forks import after_fork

API_KEY = secrets.token_urlsafe(32)
remember_secret(API_KEY)

# A cancelled call is noticed between batches.
BATCH_TOKENS = 64
SLOTS = 4
_DEFAULT_CONTEXT = 8192
_SMALLEST_CONTEXT = 256
_CPU_INFO = Path("/proc/cpuinfo")
_HOSTED = "a hosted model, as in `> model: openai:MODEL`"
_is_library_inherited = False


def load_library() -> Any:
    # Without AVX2 the library does not fail to load: it kills the process.
    if sys.platform == "linux" and platform.machine() == "x86_64" and b"avx2" not in _CPU_INFO.read_bytes():
        raise SharedCallError("the embedded model needs a processor with AVX2", hint=f"Use {_HOSTED}.")
    # Threads that spin while they wait halve the speed on a busy processor.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("LLGUIDANCE_LOG_LEVEL", "0")
    try:
        return importlib.import_module("xllamacpp")
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "xllamacpp":
            raise SharedCallError(
                "the embedded model needs llama.cpp, which is not installed: Kedi leaves it out where it has no wheel, "
                "as on Alpine and Windows on Arm",
                hint=f"Use {_HOSTED}, or run pip install xllamacpp, which compiles it if need be.",
            ) from None
        remedy = (
            "Install libgomp (apt install libgomp1, or dnf install libgomp)"
            if "libgomp" in str(error)
            else "Run pip install --force-reinstall xllamacpp"
        )
        raise SharedCallError(f"could not load llama.cpp: {error}", hint=f"{remedy}, or use {_HOSTED}.") from None


def projector_of(path: Path) -> Path:
    """Where a vision model has its picture encoder, by llama.cpp's custom."""
    return path.with_name(f"mmproj-{path.name}")


def start_server(path: Path) -> Any:
    """An `xllamacpp.Server`, which stops when the last reference to it goes."""
    context = _context_limit()
    try:
        if _is_library_inherited:
            from kedi_lang.adapters.local.server_process import ServerProcess

            return ServerProcess(path, API_KEY)
        return _server(path, context, API_KEY)
    except RuntimeError:
        raise SharedCallError(
            f"llama.cpp could not load {path}",
            hint="Check that it is a whole GGUF file of a chat model and fits in memory. "
            "If Kedi downloaded it, delete it to fetch it again.",
        ) from None


def serve_for_parent() -> None:
    """The other side of a `ServerProcess`."""
    path, key = json.loads(sys.stdin.buffer.readline())
    with suppress(RuntimeError):
        server = _server(Path(path), _context_limit(), key)
        print(server.listening_address, flush=True)
        sys.stdin.buffer.read()
    os._exit(0)


def _server(path: Path, context: int, key: str) -> Any:
    library = load_library()
    params = library.CommonParams()
    params.model.path = str(path)
    if projector_of(path).is_file():
        params.mmproj.path = str(projector_of(path))
    params.n_ctx = context
    params.n_parallel = SLOTS
    # With one cache for all the slots, any of them can have the whole context.
    params.kv_unified, params.cache_idle_slots = True, False
    params.slot_save_path = os.path.join(tempfile.gettempdir(), "")
    params.n_batch = params.n_ubatch = BATCH_TOKENS
    # Flash attention rounds differently for each batch size, so an answer would depend on what was cached.
    params.flash_attn_type = library.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.cache_ram_mib = 512
    params.fit_params = params.warmup = False
    params.verbosity = -1
    # The server always listens, so its port is kept to this process.
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = params.endpoint_slots = False
    params.n_threads_http = SLOTS
    return library.Server(params)


@after_fork
def _leave_library_to_parent() -> None:
    global _is_library_inherited
    if _is_library_inherited := "xllamacpp" in sys.modules:
        import ctypes

        # Its destructors would wait for the parent's threads. Python's own clean-up comes before this exit.
        if hasattr(libc := ctypes.CDLL(None), "on_exit"):
            libc.on_exit(libc._exit, None)


def _context_limit() -> int:
    text = os.environ.get("KEDI_LOCAL_CONTEXT") or str(_DEFAULT_CONTEXT)
    if not text.isdecimal() or not _SMALLEST_CONTEXT <= int(text) < 2**31:
        raise ConfigurationError(
            f"KEDI_LOCAL_CONTEXT must be a number of tokens from {_SMALLEST_CONTEXT}, not {text!r}"
        )
    return int(text)
