"""Pickles and users' imports name a class or function by where it was defined, so that place must keep answering."""

from importlib.util import find_spec
from pkgutil import resolve_name

import pytest

from tests.released.programs import RELEASES

NAMES = sorted({line for release in RELEASES for line in (release / "names.txt").read_text("utf-8").splitlines()})


@pytest.mark.parametrize(("public", "home"), [line.split() for line in NAMES])
def test_a_public_name_is_still_found_at_its_released_home(public, home):
    assert resolve_name(public) is resolve_name(home)


MODULES = {
    line.split()[0] for release in RELEASES for line in (release / "modules.txt").read_text("utf-8").splitlines()
}


def test_every_released_module_can_still_be_found(capfd):
    assert [name for name in MODULES if find_spec(name) is None] == []
    assert capfd.readouterr().err == ""
