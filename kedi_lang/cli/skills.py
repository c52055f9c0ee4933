"""`kedi skills add`."""

from __future__ import annotations

import argparse
from pathlib import Path

from kedi_lang.cli.registry import install_skill


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("kedi skills", description="Install a skill.", allow_abbrev=False)
    parser.add_argument("action", choices=["add"])
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--path", type=Path, help="a folder that holds SKILL.md")
    source.add_argument("--repo", help=argparse.SUPPRESS)
    options = parser.parse_args(words)
    if options.path is None:
        parser.error("--repo is an upstream feature that is not supported; clone the repository and use --path")
    target = install_skill(options.path)
    print(f"Installed the skill {target.name} in {target}")
    return 0
