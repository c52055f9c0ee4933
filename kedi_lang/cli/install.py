"""`kedi install`."""

from __future__ import annotations

import argparse
from pathlib import Path

from kedi_lang.cli.parse import source_of
from kedi_lang.cli.registry import install_package


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("kedi install", description="Install a Kedi package.", allow_abbrev=False)
    parser.add_argument("manifest", nargs="?", default=".", type=Path, help="a package.kedi, or its folder")
    manifest = parser.parse_args(words).manifest
    target = install_package(source_of(str(manifest / "package.kedi" if manifest.is_dir() else manifest), None))
    print(f"Installed {target.name} in {target}")
    return 0
