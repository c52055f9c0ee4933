"""Imports point one way. docs/architecture.md draws the layers."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SYNTAX = {"syntax"}
CALLS = {"calls"}
AGENTS = CALLS | {"adapters", "agents"}
RUNTIME = AGENTS | SYNTAX | {"analysis", "runtime"}
MAY_IMPORT = {
    "syntax": SYNTAX,
    "analysis": SYNTAX | {"analysis"},
    "calls": CALLS,
    "adapters": CALLS | {"adapters"},
    "agents": AGENTS,
    "runtime": RUNTIME,
    "builtin_modules": RUNTIME,
    "batch": RUNTIME | {"batch"},
    "suites": RUNTIME | {"batch", "suites"},
    "api": RUNTIME | {"api", "batch", "suites"},
}
PACKAGES = {path.parent.name for path in ROOT.glob("kedi_lang/*/__init__.py")}


def imports_under(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from ((path.name, f"{node.module}.{alias.name}".split(".")) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path.name, alias.name.split(".")) for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(package):
    found = [(file, name[1]) for file, name in imports_under(ROOT / "kedi_lang" / package) if name[0] == "kedi_lang"]
    assert found and [(file, used) for file, used in found if used in PACKAGES - MAY_IMPORT[package]] == []


def test_the_language_knows_no_notebook_and_no_public_name():
    upward = ("IPython", "ipykernel", "kedi_kernel", "kedi")
    assert [(file, name) for file, name in imports_under(ROOT / "kedi_lang") if name[0] in upward] == []
