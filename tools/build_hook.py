"""Leaves llama.cpp out of an install that would have to compile it.

A marker in pyproject.toml covers the processor and the system, but none can tell Alpine from another Linux.
"""

import re

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags

LLAMA_WHEELS = re.compile(r"manylinux_2_17_(x86_64|aarch64)|macosx_13_0_(x86_64|arm64)|win_amd64")


class WithoutSourceBuilds(MetadataHookInterface):
    def update(self, metadata):
        if not any(map(LLAMA_WHEELS.fullmatch, platform_tags())):
            metadata["dependencies"] = [one for one in metadata["dependencies"] if not one.startswith("xllamacpp")]
