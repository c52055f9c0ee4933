"""The manual's examples run, its links resolve and its tables match the code."""

import inspect
import re
import tomllib
from importlib import import_module
from importlib.util import find_spec

import pytest

from kedi_kernel.commands import COMMANDS
from kedi_lang.api.options import AgentOptions
from kedi_lang.model.backends import BACKENDS
from kedi_lang.syntax.directives import DIRECTIVES
from tests.support.fake_batches import FakeBatches
from tests.support.manual import PAGES, ROOT, Reader

DOCS = ROOT / "docs"
SUBMODULES = ["kedi.agent_adapter", *sorted(f"kedi.{path.stem}" for path in ROOT.glob("kedi/[a-z]*.py"))]

FENCE = re.compile(r"^(`{3,})\w*\n.*?^\1\n", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)")


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return FENCE.sub("", text_of(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(page):
        monkeypatch.chdir(tmp_path)
        with FakeBatches() as provider, Reader(page, provider, monkeypatch) as reader:
            reader.read()

    return read


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run_and_print_what_the_page_says(page, read):
    read(page)


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("```ruby\nputs 1\n```", "no test runs this block"),
        ("- In a list:\n\n  ```\n  = 1\n  ```", "no test runs this block"),
        ("```text\n%kedi usage\n```", "this is code"),
        ("```sh\nfrobnicate\n```", "no test knows the command"),
        ("<!-- not run: it is hard -->\n```kedi\n= <unbound>\n```", "unbound"),
        ("```kedi\n> model: groq:llama\n```", "only OpenAI's ids"),
        ("```kedi\n= <unbound>\n```", "unbound"),
        ("```kedi\n= 1\n```\n\n```text\n2\n```", "gives:\n\\s*1"),
        ("<!-- fails -->\n```kedi\n= 1\n```", "page.md:2"),
    ],
)
def test_a_block_that_is_wrong_or_untested_does_not_pass(block, complaint, read, tmp_path):
    (page := tmp_path / "page.md").write_text(block)
    with pytest.raises(AssertionError, match=complaint):
        read(page)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for path, anchor in LINK.findall(prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append((path, anchor))
    assert broken == []


def test_the_extras_targets_and_modules_in_a_sentence_exist():
    prose = "".join(map(prose_of, [*PAGES, ROOT / "CONTRIBUTING.md"]))
    extras = tomllib.loads(text_of(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    assert set(",".join(re.findall(r'"\.\[([\w,-]+)\]"', prose)).split(",")) <= extras.keys()
    targets = re.findall(r"^([\w-]+):", text_of(ROOT / "Makefile"), re.MULTILINE)
    assert set(re.findall(r"`make ([\w-]+)", prose)) <= set(targets)
    assert [name for name in re.findall(r"`python -m ([a-z0-9_.]+)[` ]", prose) if not find_spec(name)] == []


def test_ci_reaches_both_targets_that_run_the_examples():
    assert re.search(r"^ +- run: \.ci/run$", text_of(ROOT / ".github/workflows/ci.yml"), re.MULTILINE)
    assert {"make test", "make test-commands"} <= set(text_of(ROOT / ".ci/run").splitlines())


def test_every_directive_is_named():
    named = set(re.findall(r"(?:`|^ *)> (\w+)", "".join(map(text_of, DOCS.glob("*.md"))), re.MULTILINE))
    assert DIRECTIVES.keys() - named == set()


def test_the_capability_table_is_that_of_the_backends():
    section = text_of(DOCS / "models.md").partition("## Capabilities")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", section, re.MULTILINE)
    documented = {(capability, backend) for capability, backends in rows for backend in backends.split(", ")}
    assert documented == {(capability, name) for name, facts in BACKENDS.items() for capability in facts.capabilities}


def public_names(module):
    names = {name: getattr(import_module(module), name) for name in import_module(module).__all__}
    return {name: one for name, one in names.items() if inspect.isclass(one) or inspect.isfunction(one)}


def test_every_public_name_is_in_the_api_reference_with_a_docstring():
    listed = set(re.findall(r"^::: (\S+)", "".join(map(text_of, DOCS.glob("api/*.md"))), re.MULTILINE))
    assert set(SUBMODULES) - listed == set()
    in_submodules = {name: one for module in SUBMODULES for name, one in public_names(module).items()}
    assert [name for name in public_names("kedi") if name not in in_submodules and f"kedi.{name}" not in listed] == []
    public = in_submodules | public_names("kedi")
    # A dataclass without a docstring is given its signature as one.
    assert [name for name, one in public.items() if (one.__doc__ or f"{name}(").startswith(f"{name}(")] == []


def test_the_size_of_every_extra_is_given():
    extras = tomllib.loads(text_of(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    assert re.findall(r"^\| `([\w-]+)` \|.* MB \|$", text_of(DOCS / "platforms.md"), re.MULTILINE) == list(extras)


def test_every_command_of_the_magic_and_every_option_of_the_python_api_is_named():
    assert [name for name in COMMANDS if f"`%kedi {name}" not in text_of(DOCS / "notebooks.md")] == []
    assert [name for name in AgentOptions.__annotations__ if f"`{name}`" not in text_of(DOCS / "python-api.md")] == []
