import builtins
import dataclasses

import pytest

from kedi_lang.system.code_cache import cache_file, reusing_dataclass_code


def point(default):
    with reusing_dataclass_code():
        return dataclasses.make_dataclass("Point", [("x", int), ("y", int, default)], frozen=True)(1)


def test_the_methods_of_dataclasses_are_compiled_once_and_a_damaged_file_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert repr(point(2)) == "Point(x=1, y=2)"
    kept = cache_file("dataclasses", "marshal")
    kept.write_bytes(kept.read_bytes()[:50])
    assert repr(point(2)) == "Point(x=1, y=2)"
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "compile", None)
        again = point(3)
    assert repr(again) == "Point(x=1, y=3)"
    with pytest.raises(dataclasses.FrozenInstanceError):
        again.x = 2
    assert "exec" not in vars(dataclasses)
