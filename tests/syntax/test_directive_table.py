import pytest

from kedi_lang.model.backends import CAPABILITY_NAMES
from kedi_lang.syntax.directives import DIRECTIVES, Place, directives_at, plain_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("true", True),
        ("False", False),
        ("null", None),
        ("None", None),
        ("007", 7),
        ("-1e-3", -0.001),
        ('{"a": [1]}', {"a": [1]}),
        ('"7"', "7"),
        *((text, text) for text in ("workspace-write", ".", "...", "nan", "2030-01-02", "{[1]: 2}", "exit()")),
    ],
)
def test_plain_value(text, value):
    assert (plain_value(text), type(plain_value(text))) == (value, type(value))


def test_capabilities_in_the_table_exist():
    assert {spec.capability for spec in DIRECTIVES.values()} - {None} <= CAPABILITY_NAMES


def test_directives_by_place():
    assert [spec.name for spec in directives_at(Place.EVAL)] == ["data", "test_data", "metric", "at_least"]
