"""`python llama_server.py MODEL.gguf` prints the URL and key of llama.cpp's server, and serves until input closes."""

import os
import secrets
import sys

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import xllamacpp

key, params = secrets.token_hex(16), xllamacpp.CommonParams()
params.model.path, params.n_ctx = sys.argv[1], 1024
params.hostnames, params.api_keys = ["127.0.0.1"], [key]
params.ui = params.warmup = params.fit_params = False
params.verbosity, params.cache_ram_mib = -1, 0
server = xllamacpp.Server(params)
print(f"{server.listening_address}/v1", key, flush=True)
sys.stdin.read()
