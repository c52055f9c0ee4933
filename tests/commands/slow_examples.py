"""Runs the blocks of the manual that install, build, measure or need an editor.

`make test-commands` fetches what they need and names this file, so that plain `pytest` does not collect it.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from tests.commands.made_up_sets import write_sets
from tests.commands.terminal import Terminal
from tests.support.embedded import SMALL_MODEL, install_encoder, install_small_model
from tests.support.manual import PAGES, ROOT, blocks_of

pytestmark = pytest.mark.timeout(900)

# They go first, so that no worker is left alone with one at the end.
LONGEST = ("make faults", "make tour", "python -m benchmarks.targets", "python -m benchmarks.accuracy FOLDER")

# For each command that measures: the arguments that make it small, and a pattern for what it then prints.
SMALL = {
    "benchmarks.targets": ("--size 0.005", r"(?s)first cell's result.*import kedi.*anthropic: / BAML.*rows on Dask"),
    "benchmarks.accuracy_speed": (f"--rows 3 --sets sentiment --model {SMALL_MODEL}", "chat model alone, CPU time"),
    "benchmarks.accuracy": (f"--rows 2 --model {SMALL_MODEL}", r"(?s)(: 2 rows, 2 labels.*){9}micro F1"),
    "benchmarks.invoice_totals": (f"1 0 150 {SMALL_MODEL.removeprefix('local:')}", r"Right of 1 invoices .*: Kedi \d"),
    "benchmarks.documents": ("10", "Peak of a map over pictures: 10 / 1 pages"),
    "tools.installed_sizes": ("otel", r"The base \| \d+ \| \d+ MB \|\n\| `otel` \| \+\d+ \| \+\d+ MB"),
}
MAKE_PRINTS = {
    "tour": r"(?m)^    sport: Striker",
    "quick": r"\d+ passed",
    "faults": r"\d+ s of CPU",
}

SHOW_DIAGNOSTICS = """
vim.cmd.edit("slip.kedi")
vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end)
for _, one in ipairs(vim.diagnostic.get(0)) do io.write(one.lnum + 1, ": ", one.message, "\\n") end
"""


def examples():
    """Each once, by its place. A block that needs no earlier line is taken line by line, so that workers share it."""
    places = {}
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        for block in (block for block in blocks_of(page) if block.is_slow):
            lines = [re.sub(r" +# .*", "", line) for line in block.code.splitlines()]
            is_a_list = all(line.startswith(("make ", "python -m ")) for line in lines)
            for offset, code in enumerate(lines if is_a_list else ["\n".join(lines)], start=1):
                places.setdefault((block.language, code), f"{page.name}:{block.line + offset}")
    ordered = sorted(places, key=lambda example: LONGEST.index(example[1]) if example[1] in LONGEST else len(LONGEST))
    return [pytest.param(*example, id=places[example]) for example in ordered]


@pytest.mark.parametrize(("language", "code"), examples())
def test_the_example_works(language, code, tmp_path):
    terminal = Terminal(tmp_path)
    match language, *code.split():
        case "sh", "pip", "install", *_:
            install(terminal, code)
        case "python", "%pip", "install", *_:
            install_in_a_kernel(terminal, code)
        case "sh", "python", "-m", module, *_:
            measure(terminal, code, *SMALL[module])
        case "sh", "make", "test":
            assert code in steps_of_ci()
        case "sh", "make", target, *_:
            make(terminal, code, MAKE_PRINTS[target])
        case "sh", "cd", "kedi_kernel/labextension", *_:
            check_that_ci_builds_for_jupyterlab(terminal, code)
        case "sh", "cd", "editors/vscode", *_:
            build_for_vs_code(terminal, code)
        case "lua", *_:
            configure_neovim(terminal, code)
        case _:
            pytest.fail("no test runs this block")


def install(terminal, code):
    prefix = terminal.activate_new_environment()
    terminal.enter_clone()
    for line in code.splitlines():
        if line == "jupyter lab":
            with terminal.serving_jupyter(line) as get:
                assert "jupyterlab-kedi" in get("lab")
                assert json.loads(get("api/kernelspecs"))["kernelspecs"].keys() >= {"kedi", "python3"}
        else:
            assert "does not provide the extra" not in terminal.run(line)
    terminal.folder = terminal.home
    assert terminal.run(f"{prefix}/bin/kedi -c '= `6 * 7`'") == "42\n"


def install_in_a_kernel(terminal, code):
    terminal.activate_new_environment()
    terminal.enter_clone()
    terminal.folder = terminal.home
    cells = ["import importlib.util\nassert not importlib.util.find_spec('kedi')", code, "%%kedi\n= `6 * 7`"]
    nbformat.write(new_notebook(cells=[*map(new_code_cell, cells)]), path := terminal.home / "colab.ipynb")
    terminal.run(f"jupyter execute --inplace --kernel_name=python3 {path.name}")
    assert nbformat.read(path, as_version=4).cells[-1].outputs[0].data["text/plain"] == "42"


def measure(terminal, code, smaller, printed):
    if SMALL_MODEL.removeprefix("local:") in smaller:
        install_small_model(terminal.variables["KEDI_HOME"])
        install_encoder(terminal.variables["KEDI_HOME"])
    terminal.use_cache_of_uv()
    output = terminal.run(f"{code} {smaller}".replace("FOLDER", str(write_sets(terminal.home / "sets"))))
    assert re.search(printed, output), output


def make(terminal, code, printed):
    """In the environment that is running, which `make` has set up by the same rule and must now leave alone."""
    if "tour" in code:
        install_small_model(terminal.variables["KEDI_HOME"])
    (stamps := terminal.home / "made" / "bin").mkdir(parents=True)
    for extra in ("dev", "tour"):
        stamps.with_name(f"installed-{extra}").touch()
    terminal.variables |= {
        "MAKEFLAGS": f"VENV={stamps.parent} BIN={Path(sys.executable).parent} WORKERS=0",
        "SIZE": "0.001",
        "PYTEST_ADDOPTS": "-k test_layers" if "quick" in code else "",
    }
    assert re.search(printed, output := terminal.run(code)), output


def steps_of_ci():
    return (ROOT / ".ci/run").read_text("utf-8").splitlines()


def check_that_ci_builds_for_jupyterlab(terminal, code):
    """`make check-extension` runs these very commands, and then compares the bundle with the committed one."""
    enter, install, build = code.splitlines()
    assert "make check-extension" in steps_of_ci()
    recipe = terminal.run("make --dry-run --always-make check-extension")
    assert f"{enter} && {install} " in recipe and f"{enter} && npm run check\n" in recipe
    scripts = json.loads((ROOT / enter.removeprefix("cd ") / "package.json").read_text("utf-8"))["scripts"]
    assert build in scripts["check"].split(" && ")


def build_for_vs_code(terminal, code):
    """code-server is the build of VS Code that conda-forge has. It is given no marketplace to ask."""
    if not (program := shutil.which("code-server")):
        pytest.skip("this example needs code-server on PATH")
    terminal.use_cache_of_npm()
    terminal.enter_clone()
    terminal.variables["EXTENSIONS_GALLERY"] = "{}"
    # Its own Node.js lies beside it.
    as_code = f'code() {{ PATH="{Path(program).parent}:$PATH" code-server --extensions-dir "$HOME/extensions" "$@"; }}'
    assert terminal.run(f"{as_code}\n{code}\ncode --list-extensions").endswith("\nkedi.kedi\n")


def configure_neovim(terminal, code):
    fail_if_old = ["nvim", "--clean", "-es", "+if !has('nvim-0.11') | cq | endif"]
    if not shutil.which("nvim") or subprocess.call(fail_if_old, stdin=subprocess.DEVNULL):
        pytest.skip("this example needs Neovim 0.11 or newer on PATH")
    terminal.folder = terminal.home
    for name, text in {"init.lua": code, "show.lua": SHOW_DIAGNOSTICS, "slip.kedi": "[a] = 1\n> modle: x\n"}.items():
        (terminal.home / name).write_text(text, encoding="utf-8")
    assert re.match(r"2: .*modle", output := terminal.run("nvim --headless -u init.lua -l show.lua")), output
