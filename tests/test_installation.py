"""Installs the project into an empty environment outside the checkout, as a user would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from tests.support.kernels import isolated_environment

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")
CALL = ">> The pilot boards at [place].\n= <place>"


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = (
        "git",
        "-C",
        folder,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    )
    for step in (("init",), ("add", "."), ("commit", "-m", "Snapshot")):
        call(*git, *step)
    return folder


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Both routes use it in turn, so that the dependencies are compiled once."""
    call(UV, "venv", "--python", sys.executable, folder := tmp_path_factory.mktemp("install") / "venv")
    return folder


@pytest.mark.timeout(900)
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_both_doors_work_after_an_install(route, repository, venv, tmp_path, provider):
    call(UV, "pip", "uninstall", "--python", venv / "bin" / "python", "kedi-kernel")
    assert not (venv / "share/jupyter/kernels/kedi/kernel.json").exists()
    if route == "wheel":
        call(UV, "build", "--wheel", "--out-dir", tmp_path, repository)
    source = next(tmp_path.glob("*.whl")) if route == "wheel" else f"kedi-kernel @ git+{repository.as_uri()}"
    programs = venv / "bin"
    # The packages come from the cache that setting up the test environment filled.
    call(UV, "pip", "install", "--python", programs / "python", "-c", ROOT / "requirements.lock", source, "nbclient")

    provider.script = lambda request: {"place": "the fairway buoy"}
    environment = isolated_environment(tmp_path, **provider.env, PATH=f"{programs}{os.pathsep}{os.defpath}")
    environment.pop("PYTHONPATH", None)
    options = {"cwd": tmp_path, "env": environment}
    assert str(venv / "share/jupyter/kernels/kedi") in call(programs / "jupyter", "kernelspec", "list", **options)
    assert call(programs / "kedi", "-c", "> adapter: direct\n" + CALL, **options) == "the fairway buoy\n"
    for kernel, cells in {"kedi": [CALL], "python3": ["%load_ext kedi", f"%%kedi --adapter direct\n{CALL}"]}.items():
        nbformat.write(new_notebook(cells=[*map(new_code_cell, cells)]), tmp_path / "try.ipynb")
        call(programs / "jupyter", "execute", "--inplace", f"--kernel_name={kernel}", "try.ipynb", **options)
        outputs = nbformat.read(tmp_path / "try.ipynb", as_version=4).cells[-1].outputs
        assert outputs[0].data["text/plain"] == "the fairway buoy"
