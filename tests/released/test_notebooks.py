"""The notebooks of a released version give their saved outputs again from their cassettes."""

import shutil
import subprocess

import nbformat
import pytest

from tests.released.programs import RELEASES
from tests.support.kernels import NBVAL, isolated_environment


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_nbval_passes_in_replay(release, tmp_path):
    folder = shutil.copytree(release / "notebooks", tmp_path / "notebooks")
    environment = isolated_environment(tmp_path, KEDI_CASSETTE_MODE="replay", HF_HUB_OFFLINE="1")
    done = subprocess.run(NBVAL, cwd=folder, env=environment, capture_output=True, text=True)
    cells = [cell for path in folder.glob("*.ipynb") for cell in nbformat.read(path, as_version=4).cells]
    assert done.returncode == 0, done.stdout
    assert f"{sum(cell.cell_type == 'code' for cell in cells)} passed" in done.stdout
