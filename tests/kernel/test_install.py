import json
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

from kedi_kernel.install import install, kernelspec


def test_the_kernelspec_names_this_interpreter(tmp_path):
    install(["--prefix", str(tmp_path), "--name", "ferry", "--display-name", "Kedi at sea"])
    folder = tmp_path / "share/jupyter/kernels/ferry"
    spec = json.loads((folder / "kernel.json").read_text())
    assert spec["argv"] == [sys.executable, "-m", "kedi_kernel", "-f", "{connection_file}"]
    assert (spec["display_name"], spec["language"]) == ("Kedi at sea", "kedi")
    assert folder.stat().st_mode == folder.parent.stat().st_mode


def test_a_user_install_goes_to_jupyters_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    install(["--user"])
    assert (tmp_path / "kernels/kedi/kernel.json").is_file()


def test_interrupts_by_message_can_be_asked_for(tmp_path):
    install(["--prefix", str(tmp_path), "--interrupt-mode", "message"])
    assert json.loads(next(tmp_path.rglob("kernel.json")).read_text())["interrupt_mode"] == "message"


@pytest.mark.parametrize(("system", "mode"), [("linux", "signal"), ("win32", "message")])
def test_the_wheels_kernelspec_differs_only_in_its_interpreter(tmp_path, monkeypatch, system, mode):
    builder = WheelBuilder(str(Path(__file__).parents[2]))
    with monkeypatch.context() as there:
        there.setattr(sys, "platform", system)
        wheel, wanted = next(builder.build(directory=str(tmp_path))), kernelspec("python", "Kedi")
    with ZipFile(wheel) as built:
        files = {Path(name).name: built.read(name) for name in built.namelist() if "/kernels/kedi/" in name}
    assert files.keys() == {path.name for path in Path(builder.root, "share/jupyter/kernels/kedi").iterdir()}
    assert json.loads(files["kernel.json"]) == wanted
    assert wanted["interrupt_mode"] == mode


@pytest.mark.parametrize("name", ["two words", "..", ""])
def test_a_bad_name_is_refused(tmp_path, capsys, name):
    with pytest.raises(SystemExit):
        install(["--prefix", str(tmp_path), "--name", name])
    assert "kernel name" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_unwritable_place_is_explained(tmp_path):
    (tmp_path / "share").touch()
    with pytest.raises(SystemExit, match="Choose another place"):
        install(["--prefix", str(tmp_path)])
