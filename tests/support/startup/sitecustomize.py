"""Runs first in each Python that a test starts. Those mainly import, where collecting is a fifth of the time."""

import gc

gc.set_threshold(200_000)
