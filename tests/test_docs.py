"""The manual's examples run, its links resolve and its tables match the code.

A page's examples run in order in one folder, and a `text` block directly below one is its output. A Kedi example whose
first line is `# NAME.kedi` is saved under that name for the later ones.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import pytest

from kedi_lang.cli import main
from kedi_lang.model.backends import BACKENDS
from kedi_lang.syntax.directives import DIRECTIVES, UNSUPPORTED_DIRECTIVES
from tests.support.kernels import Kernel

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
RUN = [
    "language",
    "models",
    "providers",
    "cassettes",
    "tables",
    "store",
    "columns",
    "quality",
    "confidence",
    "agreement",
    "whole-tables",
    "python-api",
    "agents",
    "packages",
    "testing",
    "command-line",
    "files",
    "media",
]

FENCE = re.compile(r"^(`{3,})(\w*)\n(.*?)^\1\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\S+\.kedi)\n")
# Only OpenAI's ids lead to the fake provider, and it can neither act as an agent nor write code.
NEEDS_MORE = re.compile(r"> (agent|mcp|auto):|model(: |=\")(?!openai)")
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)")


class Example(NamedTuple):
    language: str
    code: str
    output: str | None


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples_of(page):
    return [Example(*match.group(2, 3, 4)) for match in FENCE.finditer(text_of(page))]


def prose_of(page):
    return FENCE.sub("", text_of(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def saved(code):
    path = Path(named[1] if (named := FILE_NAME.match(code)) else "example.kedi")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(code, encoding="utf-8")
    return str(path)


def perform(example, module):
    """Whether the example was one that runs here."""
    lines = example.code.splitlines()
    if NEEDS_MORE.search(example.code):
        return False
    if example.language == "python":
        exec(compile(example.code, "<example>", "exec"), vars(module))
    elif example.language == "kedi":
        path = saved(example.code)
        assert FILE_NAME.match(example.code) or main([path]) == 0, example.code
    elif example.language == "csv":
        Path("tickets.csv").write_text(example.code, encoding="utf-8")
    elif example.language == "sh" and all(line.startswith("kedi ") for line in lines):
        for line in lines:
            assert main(shlex.split(line)[1:]) == 0, line
    else:
        return False
    return True


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", RUN)
def test_the_examples_run_and_print_what_the_page_says(name, provider, capsys, monkeypatch):
    module, ran = ModuleType("__main__"), 0
    monkeypatch.setitem(sys.modules, "__main__", module)
    for example in examples_of(DOCS / f"{name}.md"):
        capsys.readouterr()
        if perform(example, module):
            ran += 1
            assert example.output in (None, capsys.readouterr().out), example.code
    assert ran


def test_the_examples_on_documents_run_on_the_notebooks_invoices(provider, capsys, monkeypatch):
    def read_items(request):
        lines = re.finditer(r"^([A-Za-z ]+) \d+ \S+ \$([\d.]+)$", request.prompt, re.MULTILINE)
        return {
            "items": [
                {"description": line[1], "amount": {"quote": line[0].lower(), "value": float(line[2])}}
                for line in lines
            ]
        }

    provider.script = read_items
    shutil.copytree(ROOT / "notebooks" / "invoices", "invoices")
    test_the_examples_run_and_print_what_the_page_says("documents", provider, capsys, monkeypatch)


def outputs_of(page, kernel_name, folder, **variables):
    cells = [one.code for one in examples_of(DOCS / page) if one.language in ("kedi", "python")]
    with Kernel(kernel_name, folder, **variables) as kernel:
        ran = [kernel.run(cell) for cell in cells]
    assert [cell.reply["status"] for cell in ran] == ["ok"] * len(cells), [cell.outputs for cell in ran]
    assert [cell.stream("stderr") for cell in ran] == [""] * len(cells)
    return [output.get("data", output) for cell in ran for output in cell.outputs]


def test_getting_started_runs_in_a_notebook_and_replays_with_no_key(provider, tmp_path):
    made = outputs_of("getting-started.md", "python3", tmp_path, **provider.env)
    assert "urgency" in made[-2]["text/plain"]
    assert len(provider.requests) == 4
    assert outputs_of("getting-started.md", "python3", tmp_path, KEDI_CASSETTE_MODE="replay") == made


def test_the_cells_of_the_notebooks_page_run_in_the_kedi_kernel(provider, tmp_path):
    assert outputs_of("notebooks.md", "kedi", tmp_path, **provider.env)[0]["text/plain"].isdigit()


def test_every_example_parses():
    examples = [example for page in PAGES for example in examples_of(page)]
    assert {"kedi", "python"} <= {example.language for example in examples}
    for example in examples:
        code = re.sub(r"^%.*\n", "", example.code, flags=re.MULTILINE)
        if example.language == "kedi" or (example.language == "python" and "%%kedi" in example.code):
            assert main(["parse", saved(code)]) == 0, example.code
        elif example.language == "python":
            compile(code, "<example>", "exec")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for path, anchor in LINK.findall(prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append((path, anchor))
    assert broken == []


def test_every_directive_is_named():
    named = set(re.findall(r"(?:`|^ *)> (\w+)", "".join(map(text_of, DOCS.glob("*.md"))), re.MULTILINE))
    assert {*DIRECTIVES, *UNSUPPORTED_DIRECTIVES} - named == set()


def test_the_capability_table_is_that_of_the_backends():
    section = text_of(DOCS / "models.md").partition("## Capabilities")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", section, re.MULTILINE)
    documented = {(capability, backend) for capability, backends in rows for backend in backends.split(", ")}
    assert documented == {(capability, name) for name, facts in BACKENDS.items() for capability in facts.capabilities}
