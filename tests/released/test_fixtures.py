import re

import pytest

from tests.released.programs import RELEASES
from tests.support.fake_provider import KEY

_PRIVATE = re.compile(rf"{KEY}|/(tmp|work|home|root|Users)/|site-packages|://|localhost|127\.0\.0\.1".encode())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_no_fixture_holds_a_key_a_path_or_a_host(release):
    files = [path for path in release.rglob("*") if path.is_file()]
    assert files and {path: found[0] for path in files if (found := _PRIVATE.search(path.read_bytes()))} == {}
