"""A job that a released version left unfinished is finished without paying for any answer again."""

import shutil

import pytest

from tests.released.programs import JOBS, UNLUCKY, counting, stored


@pytest.mark.parametrize(("release", "name", "expected"), stored("homes"))
def test_a_job_pays_only_for_the_row_that_had_failed(release, name, expected, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("KEDI_HOME", str(shutil.copytree(release / "homes" / name, tmp_path / "home")))
    provider.script = counting("new")
    assert JOBS[name]() == expected["values"]
    assert [UNLUCKY in request.prompt for request in provider.requests] == [True] * expected["requests"]
