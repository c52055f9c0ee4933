"""Pickles and users' imports name a class or function by where it was defined, so that place must keep answering."""

from pkgutil import resolve_name

import pytest

from tests.released.programs import RELEASES

NAMES = sorted({line for release in RELEASES for line in (release / "names.txt").read_text("utf-8").splitlines()})


@pytest.mark.parametrize(("public", "home"), [line.split() for line in NAMES])
def test_a_public_name_is_still_found_at_its_released_home(public, home):
    assert resolve_name(public) is resolve_name(home)
