"""Runs example notebooks on the embedded model, to show their answers or to record them."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from traitlets.config import Config

CASSETTES = "cassettes"


def execute(path: Path, folder: Path, **hooks: object) -> NotebookNode:
    """Run in a copy of the notebook's folder without its cassettes, so that the model makes every answer anew."""
    shutil.copytree(path.parent, folder, ignore=shutil.ignore_patterns(CASSETTES), dirs_exist_ok=True)
    notebook = nbformat.read(path, as_version=4)
    # Over TCP, each kernel would print a warning that its connection is not encrypted.
    sockets = Config({"KernelManager": {"transport": "ipc", "ip": str(folder / "kernel")}})
    client = NotebookClient(
        notebook, config=sockets, record_timing=False, resources={"metadata": {"path": str(folder)}}, **hooks
    )
    client.execute(env={name: value for name, value in os.environ.items() if not name.startswith("KEDI_CASSETTE")})
    return notebook


def show(path: Path) -> None:
    def print_source(cell: NotebookNode, **_: object) -> None:
        prefix = "  | " if cell.cell_type == "code" else ""
        print("\n" + textwrap.indent(cell.source, prefix, lambda line: True), flush=True)

    def print_outputs(cell: NotebookNode, **_: object) -> None:
        for output in cell.outputs:
            if text := output.get("text") or output.get("data", {}).get("text/plain"):
                print("\n" + textwrap.indent(text.rstrip(), "    "), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        execute(path, Path(folder), on_cell_start=print_source, on_cell_executed=print_outputs)


def record(path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        notebook = execute(path, Path(folder))
        shutil.copytree(Path(folder, CASSETTES), path.parent / CASSETTES, dirs_exist_ok=True)
    nbformat.write(notebook, path)
    print(f"Recorded {path}")


def main() -> None:
    actions = {"show": show, "record": record}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("notebooks", nargs="+", type=Path)
    options = parser.parse_args()
    try:
        for path in options.notebooks:
            actions[options.action](path)
    except CellExecutionError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
