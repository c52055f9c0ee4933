"""A `~Type` whose fields name the type itself."""

import pickle

import pydantic
import pytest

from kedi.errors import KediTypeExecutionError
from kedi_lang.model.schema import WholeSchema
from tests.support.programs import failure, lines_of, run

RIVER = '~River(name, feeders: Annotated[list[River], "upstream"] = `[]`, twin: River | None = `None`)\n'
TAY = {"name": "Tay", "feeders": [{"name": "Tummel", "feeders": [{"name": "Garry"}]}]}


def test_it_is_captured_and_printed(provider):
    provider.script = lambda request: {"river": TAY}
    garry = "River(name='Garry', feeders=[], twin=None)"
    assert garry in run(RIVER + ">> Describe [river: River].\n= <river>")
    feeders = provider.requests[0].schema["$defs"]["River"]["properties"]["feeders"]
    assert (feeders["items"], feeders["description"]) == ({"$ref": "#/$defs/River"}, "upstream")


def test_it_is_checked():
    River = run(RIVER + "= `River`")
    assert River("Tay", [River("Earn")], River("Dee")).feeders[0].name == "Earn"
    with pytest.raises(pydantic.ValidationError, match=r"must be list\[River\], but holds the dict"):
        River("Tay", [{"name": "Earn"}])


def test_it_pickles_with_its_instances_and_procedures():
    river, size = run(RIVER + "@size(r: River) -> int:\n  = `1 + sum(map(size, r.feeders))`\n= `River, size`")
    tay = river.model_validate(TAY)
    copy, size_copy = pickle.loads(pickle.dumps((tay, size)))
    assert (copy, size_copy(copy), size(copy)) == (tay, 3, 3)
    assert type(copy.feeders[0]) is type(copy)


@pytest.mark.parametrize("before", [RIVER, "~River(name)"])
def test_in_a_cell_it_never_means_what_an_earlier_run_left(session, provider, before):
    provider.script = lambda request: {"river": TAY}
    for cell in (before, RIVER, "@ask() -> River:\n  >> Describe [river: River].\n  = `river`", RIVER):
        session.execute(cell)
    assert session.execute("= `type(ask().feeders[0].feeders[0]) is River`")
    assert list(provider.requests[0].schema["$defs"]) == ["River"]


def test_in_a_file_an_earlier_meaning_of_the_name_lasts():
    assert run("~Box(n: int)\n[old] = `Box(1)`\n~Box(inner: list[Box])\n= `Box([old]).inner[0].n`") == 1
    assert run('[Size] = `["s"]`\n~Size(label: Literal[`Size`])\n= `Size("s").label`') == "s"


def test_one_that_could_never_end_is_refused():
    error = failure("[n] = 1\n~Link(next: Link)", kind=KediTypeExecutionError)
    assert (lines_of(error), error.hint) == ([2], "Write Link | None or list[Link].")


def test_as_a_whole_reply_it_is_an_object_at_the_root():
    schema = WholeSchema(run(RIVER + "= `River`")).json_schema
    assert (schema["type"], schema["required"], list(schema["$defs"])) == ("object", ["name"], ["River"])
