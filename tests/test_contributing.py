"""The changes that CONTRIBUTING.md walks through apply to today's source, and their tests then pass."""

import os
import re
import shutil
import subprocess
import sys

from tests.support.manual import ROOT, blocks_of

GUIDE = ROOT / "CONTRIBUTING.md"


def apply(block, folder):
    heading, _, body = block.code.partition("\n")
    path = folder / heading.removeprefix("# ")
    if block.language == "diff":
        before, after = (re.sub(r"(?m)^[ +-]", "", re.sub(rf"(?m)^[{sign}].*\n", "", body)) for sign in "+-")
        source = path.read_text("utf-8")
        assert source.count(before) == 1, block.code
        body = source.replace(before, after)
    path.parent.mkdir(exist_ok=True)
    path.write_text(body, encoding="utf-8")


def test_the_walkthroughs_work_in_a_copy_of_the_source(tmp_path):
    for folder in ("kedi_lang", "tests/support"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path / "tests")
    for block in blocks_of(GUIDE):
        if block.language != "sh":
            apply(block, tmp_path)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "--quiet", "--import-mode=importlib", "tests"]
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "4 passed" in ended.stdout, ended.stdout + ended.stderr


def test_the_guide_lists_the_make_targets():
    targets = re.findall(r"^## .*\n([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
    assert set(re.findall(r"^\| `make ([\w-]+)` \|", GUIDE.read_text("utf-8"), re.MULTILINE)) == set(targets)
