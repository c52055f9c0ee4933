"""Every example notebook gives its saved outputs again from its cassette, with no model at hand."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from tests.support.embedded import install_small_model
from tests.support.kernels import NBVAL, isolated_environment

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_nbval_passes_in_replay(notebook, tmp_path):
    folder = shutil.copytree(notebook.parent, tmp_path / "notebooks")
    environment = isolated_environment(tmp_path, KEDI_CASSETTE_MODE="replay", HF_HUB_OFFLINE="1")
    done = subprocess.run([*NBVAL, notebook.name], cwd=folder, env=environment, capture_output=True, text=True)
    cells = [cell for cell in nbformat.read(notebook, as_version=4).cells if cell.cell_type == "code"]
    assert f"{len(cells)} passed" in done.stdout, done.stdout
    assert not any("NBVAL_" in cell.source for cell in cells)


@pytest.mark.timeout(900)
def test_the_tour_gets_its_answers_from_the_real_model(tmp_path):
    environment = isolated_environment(tmp_path)
    install_small_model(environment["KEDI_HOME"])
    command = [sys.executable, "tools/notebooks.py", "show", "notebooks/tour.ipynb"]
    output = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True).stdout
    answers = "\n".join(line for line in output.splitlines() if line.startswith("    "))
    assert all(answer in answers for answer in ("negative", "Porto", "35", "Tomas Berg", "sport: Striker"))
