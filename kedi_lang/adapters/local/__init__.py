"""The embedded model: llama.cpp in this process, on weights from the model hub or from disk."""

from kedi_lang.adapters.local.adapter import LocalAdapter
from kedi_lang.adapters.local.endpoints import Endpoint, endpoint, release_endpoints

__all__ = ["Endpoint", "LocalAdapter", "endpoint", "release_endpoints"]
