import pickle
from enum import Enum
from typing import Annotated, Literal

import pytest

from kedi_lang.model.backends import FRAMEWORK, backend_names
from kedi_lang.model.labels import choices_in
from kedi_lang.model.schema import OutputSchema
from kedi_lang.runtime.types.literals import literal_of
from tests.support.programs import failure, run

TEAMS = {"billing": "invoices and refunds", "tech": "bugs and outages"}
SETUP = f"```\nteams = {TEAMS}\n```\n"
TRIAGE = "@triage(ticket) -> Literal[`teams`]:\n  >> <ticket> is for [team: Literal[`teams`]].\n  = `team`\n"
SHOWN = '"billing": invoices and refunds\n"tech": bugs and outages'


@pytest.mark.parametrize("adapter", backend_names(FRAMEWORK))
def test_every_framework_shows_the_descriptions(provider, adapter):
    provider.script = lambda request: {"team": "tech"}
    assert run(f"{SETUP}> adapter: {adapter}\n{TRIAGE}= <triage(down)>") == "tech"
    team = provider.requests[0].schema["properties"]["team"]
    assert team["enum"] == ["billing", "tech"]
    assert team["description"].endswith(SHOWN)


@pytest.mark.parametrize(
    "kind",
    [
        "list[Literal[`teams`]]",
        "Literal[`teams`] | None",
        "Route",
        "list[Route]",
        "Literal[teams]",
        "`list[Literal[teams]]`",
        'Annotated[Literal[`teams`], "who answers"]',
        'Literal[`teams`, "other"]',
    ],
)
def test_descriptions_are_shown_at_any_depth(provider, kind):
    run(f"{SETUP}~Route(team: Literal[`teams`])\n>> It is for [x: {kind}].\n= <x>")
    assert repr(SHOWN)[1:-1] in repr(provider.requests[0].schema)
    assert ("who answers" in kind) == ("who answers" in repr(provider.requests[0].schema))


def test_a_description_is_no_label():
    error = failure(f"{SETUP}[x: Literal[`teams`]] = bugs and outages")
    assert "must be Literal['billing', 'tech']" in error.message
    assert error.hint.startswith("Give a value that the type allows")


@pytest.mark.parametrize(
    ("labels", "said"),
    [("{}", "no choices"), ("{'a': 3}", "the description of 'a' is the int 3"), ("{float('nan'): 'a'}", "missing")],
)
def test_a_bad_dict_is_refused_before_any_call(provider, labels, said):
    assert said in failure(f">> It is [x: Literal[`{labels}`]].").message
    assert not provider.requests


def test_dicts_of_data_are_still_choices_themselves():
    assert run("[x: Literal[`{'a': 1}`, `{'a': 2}`]] = `{'a': 2}`\n= `x`") == {"a": 2}


def test_an_edited_description_is_another_question(provider, session):
    body = "@triage(ticket):\n  >> <ticket> is for [team: Literal[`teams`]].\n  = <team>\n"
    triage = session.execute(f"{SETUP}{body}= `triage`")
    for edit, paid in [("None", 1), ("None", 1), ("teams.update(tech='crashes')", 2)]:
        session.execute(f"= `{edit}`")
        session.execute("= `triage.map(['down'])`")
        assert len(provider.requests) == paid
    assert triage("up")
    assert "crashes" in provider.requests[-1].schema["properties"]["team"]["description"]


def test_a_procedure_and_a_record_keep_their_descriptions_in_a_pickle(provider, session):
    body = "~Route(team: Literal[`teams`])\n@route(ticket) -> Route:\n  >> <ticket>: [r: Route].\n  = `r`\n"
    route = pickle.loads(pickle.dumps(session.execute(f"{SETUP}{body}= `route`")))
    assert pickle.loads(pickle.dumps(route("down"))).team in TEAMS
    assert repr(SHOWN)[1:-1] in repr(provider.requests[0].schema)


def test_a_schema_gives_back_the_options_of_each_field():
    odd = {'a": b': "two\n lines", "": "empty", "é\n": "accent", 3: "three", None: "none", "bare": float("nan")}
    Side = Enum("Side", {"LEFT": "l", "RIGHT": "r"})
    teams = literal_of([TEAMS])
    fields = {"odd": literal_of([odd]), "noted": Annotated[teams, "who"], "maybe": teams | None, "many": list[teams]}
    schema = OutputSchema(fields | {"flag": bool, "side": Side, "one": Literal["x"], "free": str | None})
    assert schema.choices("odd").options == odd | {'a": b': "two lines", "bare": ""}
    assert schema.choices("noted") == (TEAMS, "who")
    assert schema.choices("maybe") == (TEAMS | {None: ""}, "")
    assert [list(schema.choices(name).options) for name in ("flag", "side", "one")] == [
        [True, False],
        ["l", "r"],
        ["x"],
    ]
    assert schema.choices("free") is schema.choices("many") is None
    assert choices_in(schema.json_schema["properties"]["many"]["items"], schema.json_schema).options == TEAMS
