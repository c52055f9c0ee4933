"""Fits the wheel to the system that builds it, in the two ways that pyproject.toml cannot say."""

import json
import re
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags

WHEELS = {
    "xllamacpp": r"manylinux_2_17_(x86_64|aarch64)|macosx_13_0_(x86_64|arm64)|win_amd64",
    "duckdb": r"manylinux_2_28_(x86_64|aarch64)|macosx_11_0_(x86_64|arm64)|win_(amd64|arm64)",
    "scikit-learn": r"manylinux_2_28_(x86_64|aarch64)|macosx_11_0_x86_64|macosx_12_0_arm64|win_(amd64|arm64)",
    "semantic-text-splitter": r"manylinux_2_28_(x86_64|aarch64)|macosx_11_0_(x86_64|arm64)|win_amd64",
}
KERNELSPEC = "share/jupyter/kernels/kedi/kernel.json"


class WithoutSourceBuilds(MetadataHookInterface):
    """Leaves out the packages that would have to be compiled. No marker can tell Alpine from another Linux."""

    def update(self, metadata):
        tags = list(platform_tags())
        missing = tuple(name for name, wheels in WHEELS.items() if not any(re.fullmatch(wheels, tag) for tag in tags))
        metadata["dependencies"] = [one for one in metadata["dependencies"] if not one.startswith(missing)]


class Kernelspec(BuildHookInterface):
    """Adds the kernelspec, with signals where there are any, as `kedi_kernel.install` does."""

    def initialize(self, version, build_data):
        spec = json.loads(Path(self.root, KERNELSPEC).read_text("utf-8"))
        if sys.platform != "win32":
            spec["interrupt_mode"] = "signal"
        self._folder = tempfile.TemporaryDirectory()
        (fitted := Path(self._folder.name, "kernel.json")).write_text(json.dumps(spec, indent=2) + "\n", "utf-8")
        build_data["shared_data"][str(fitted)] = KERNELSPEC

    def finalize(self, version, build_data, artifact_path):
        self._folder.cleanup()
