"""Embedders that need no model."""

import zlib

import numpy as np


def by_words(texts):
    """Texts that share words are near."""
    rows = np.zeros((len(texts), 64))
    for row, text in zip(rows, texts, strict=True):
        for word in text.lower().split():
            row += np.random.default_rng(zlib.crc32(word.encode(errors="replace"))).normal(size=64)
    return rows


class OnAnotherCpu:
    """`by_words`, with errors far larger than any processor's."""

    def __init__(self, error):
        self.error, self.texts = error, []

    def __call__(self, texts):
        self.texts += texts
        return by_words(texts) + np.random.default_rng(0).normal(size=(len(texts), 64)) * self.error
