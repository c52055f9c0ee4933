import json
from typing import Annotated

import pytest

import kedi
from kedi.decisions import Rubric
from kedi.errors import ConfigurationError, KediError, KediParseError
from tests.support.fake_provider import in_tokens, sure

URGENT = ">> Is <ticket> urgent? [urgent: bool]\n"
BOTH = '>> <ticket> is urgent: [urgent: bool], for [team: Literal["a", "b"]].\n'


def threshold(value, name="decision_boolean_threshold"):
    return f"> settings:\n    {name}: {value}\n"


def both(request):
    return in_tokens('{"urgent":', {"true": 0.7, "false": 0.3}, ',"team":"', {"a": 0.5, "b": 0.5}, '"}')


@pytest.fixture
def run(provider, session):
    provider.script = lambda request: sure(0.7, **dict.fromkeys(request.schema["properties"], True))
    session.execute("[ticket] = Late ferry")
    return session.execute


def test_without_a_threshold_or_evidence_the_request_is_as_it_was(run, provider, session):
    assert run(URGENT + "= `urgent`") is True and session.decision_info("urgent") is None
    run(threshold(0.5) + URGENT)
    plain, rated = (request.body for request in provider.requests)
    assert "logprobs" not in json.dumps(plain) and "threshold" not in json.dumps(rated)
    assert {name: rated[name] for name in plain} == plain


@pytest.mark.parametrize("name", ["typesafe_threshold", "decision_boolean_threshold"])
@pytest.mark.parametrize(
    ("said", "limit", "decided"), [(True, 0.69, True), (True, 0.7, False), (False, 0.29, True), (False, 0.3, False)]
)
def test_a_capture_and_a_claim_are_true_strictly_above_the_threshold(name, said, limit, decided, run, provider):
    provider.script = lambda request: sure(0.7, **dict.fromkeys(request.schema["properties"], said))
    assert run(threshold(limit, name) + URGENT + "= `urgent`") is decided
    assert run("> if: <ticket> is urgent\n  = `True`\n= `False`") is decided


def test_either_name_replaces_the_other_and_none_turns_it_off(run):
    assert run(threshold(0.9) + threshold(0.1, "typesafe_threshold") + URGENT + "= `urgent`") is True
    assert run(threshold(0.9) + threshold("`None`") + URGENT + "= `urgent`") is True


def test_a_bad_threshold_is_refused(run):
    with pytest.raises(KediParseError):
        run(threshold(85))
    for bad in (True, "0.5", float("nan"), -0.1):
        with pytest.raises(ConfigurationError, match="from 0 to 1"):
            kedi.configure(settings={"typesafe_threshold": bad})


def test_each_capture_has_its_own_probability_and_a_replay_needs_no_call(provider, tmp_path):
    provider.script = both
    for limit, mode, urgent, confidence in ((0.6, "auto", True, 0.7), (0.8, "replay", False, 0.3)):
        with kedi.interactive(cassette=tmp_path / "calls.jsonl", cassette_mode=mode, env={"ticket": "x"}) as session:
            assert session.execute(threshold(limit) + BOTH + "= `urgent`") is urgent
            info, team = session.decision_info("urgent"), session.decision_info("team")
        assert (info.probability, info.confidence, info.threshold, info.comparator) == (0.7, confidence, limit, ">")
        assert (team.confidence, team.probability, team.threshold, team.call_id) == (0.5, None, None, info.call_id)
        assert dict(info.answers) == {"urgent": urgent, "team": "a"}
    assert len(provider.requests) == 1


def test_a_table_is_decided_again_from_the_store(run, provider):
    provider.script = both
    run(f"@judge(ticket) -> bool:\n  {BOTH}  = `urgent`")
    job = "= `judge.using(settings={{'typesafe_threshold': {}}}).map(['a', 'b'], confidence=True)`".format
    assert run("= `judge.map(['a', 'b'])`") == [True, True]
    with kedi.capture_decisions() as captured:
        assert run(job(0.8)) == [(False, 0.15)] * 2
    assert sorted(one.inputs["ticket"] for one in captured.decisions) == ["a", "a", "b", "b"]
    assert run(job(0.6)) == [(True, 0.35)] * 2
    assert len(provider.requests) == 4


def test_a_model_without_confidence_has_no_evidence_and_takes_no_threshold(run, provider):
    provider.script = lambda request: {"urgent": True}
    assert run("> import: decisions\n" + URGENT + "= `urgent, decision_info('urgent')`") == (True, None)
    for _ in range(2):
        with pytest.raises(KediError, match=r"gives no log-probabilities\nHint: decision_boolean_threshold needs it"):
            run(threshold(0.5) + URGENT)


def test_hosted_decision_models_are_refused_by_name(run, provider):
    for model in ("typesafe/jev-latest", "laya/small"):
        with pytest.raises(KediError, match=f"decision model {model} is an upstream feature"):
            run(f"> model: {model}\n" + URGENT)
    assert not provider.requests


def test_evidence_is_found_from_any_embedded_python(run):
    body = f"  {URGENT}  > if: `True`:\n    = `[kedi.decision_info(name) for name in ['urgent']][0]`\n  = `None`"
    info = run(f"@judge(ticket) -> Any:\n{body}\n= `judge('Wet seats')`")
    assert (info.field_path, info.probability, dict(info.distribution)) == ("urgent", 0.7, {True: 0.7, False: 0.3})
    assert (info.source.line, info.source.column, info.provider) == (2, 3, "openai-chat")
    assert info.matches_inputs(ticket="Wet seats") and not info.matches_inputs(ticket="Dry seats")
    with pytest.raises(ValueError, match="inputs of urgent are ticket"):
        info.matches_inputs(text="x")
    assert run(URGENT + "```\nfound = kedi.decision_info('urgent')\n```\n= `found.confidence`") == 0.7
    with pytest.raises(ValueError, match="not a plain"):
        run(">> Is <`ticket.upper()`> so? [so: bool]\n= `kedi.decision_info('so')`").matches_inputs()
    with pytest.raises(kedi.errors.KediNameError):
        run("= `kedi.decision_info('nothing')`")
    with pytest.raises(RuntimeError, match=r"session\.decision_info"):
        kedi.decision_info("urgent")


@pytest.mark.parametrize("change", ["[x] := `[1]`", "[x] = `[1]`", "`x = [1]`", "`x.append(2)`"])
def test_a_value_that_was_reassigned_or_changed_has_none(change, run, provider, session):
    provider.script = lambda request: in_tokens('{"x":[', {"1": 0.9}, "]}")
    run("> import: decisions\n>> Some [x: list[int]]")
    assert session.decision_info("x").confidence == 0.9
    run(change)
    assert session.decision_info("x") is None


def test_outer_blocks_capture_too_and_claims_add_nothing(run):
    with kedi.capture_decisions() as outer:
        run(URGENT)
        with kedi.capture_decisions() as inner:
            run(">> [late: bool]\n> if: It is late\n  = yes")
    run(URGENT)
    assert [[one.field_path for one in block.decisions] for block in (outer, inner)] == [["urgent", "late"], ["late"]]


TYPES = """\
> import: decisions
~Verdict(
  sure: Annotated[bool, "Safety", `BooleanCriteria(true="Someone is at risk")`],
  chance: Annotated[Probability, `BooleanCriteria(true="It sails", false="It stays")`],
  team: Annotated[Literal["a", "b"], `ChoiceCriteria({"a": "Money"})`],
  mood: Annotated[int, `Rubric(["calm", "cross", "angry"])`, "Of the writer"],
  heat: Annotated[float, `Rubric(["cold", "hot"])`]
)
""".replace("\n  ", " ").replace("\n)", ")")


def test_criteria_reach_the_model_and_bound_its_reply(run, provider, session, tmp_path):
    good = {"sure": True, "chance": 0.25, "team": "a", "mood": 0.5, "heat": 0.5}
    replies = iter([good | {"chance": 1.5, "mood": 3}, good])
    provider.script = lambda request: {"v": next(replies)}
    run(TYPES)
    with kedi.load_session(session.dump(tmp_path / "session.json")) as loaded:
        assert dict(loaded.execute(">> Judge [v: Verdict]\n= `v`")) == good | {"mood": 1}
    fields = provider.requests[0].schema["$defs"]["Verdict"]["properties"]
    for name, words in {
        "sure": "Safety risk",
        "chance": "sails stays",
        "team": "Money",
        "mood": "writer angry",
    }.items():
        assert all(word in fields[name]["description"] for word in words.split())
    assert "v.chance" in provider.requests[1].prompt and "v.mood" in provider.requests[1].prompt


def test_a_rubric_is_part_of_the_evidence(provider):
    provider.script = lambda request: sure(0.6, mood=1)
    with kedi.interactive(env={"Mood": Annotated[int, "Of the writer", Rubric(["calm", "angry"])]}) as session:
        assert session.execute(">> [mood: Mood]\n= `kedi.decision_info('mood').rubric`") == ("calm", "angry")
    description = provider.requests[0].schema["properties"]["mood"]["description"]
    assert "Of the writer" in description and "1: angry" in description


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ('Literal["a"], `ChoiceCriteria({"z": "Last"})`', "'z', which is not an option"),
        ('str, `BooleanCriteria(true="Yes")`', "describes a bool or a Probability"),
        ('str, `Rubric(["a", "b"])`', "describes an int or a float"),
        ('int, `Rubric("ab")`', "list of two or more"),
    ],
)
def test_misused_criteria_fail_before_a_call(annotation, cause, run, provider):
    with pytest.raises(KediError, match=cause):
        run(f"> import: decisions\n>> [x: Annotated[{annotation}]]")
    assert not provider.requests
