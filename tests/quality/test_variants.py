"""`with_votes` and `with_escalation`."""

import asyncio
import itertools
import pickle
from collections import Counter

import pytest

import kedi
from tests.support.fake_provider import sure
from tests.support.jobs import cell, paid

PICK = '> adapter: direct\n@pick(text):\n  >> <text> is [it: Literal["a", "b", "c"]].\n  = `it`\n= `pick`'
LARGE = "openai-chat:large"


@pytest.fixture
def pick(session):
    return session.execute(PICK)


def in_turn(letters):
    replies = itertools.cycle(letters)
    return lambda request: {"it": next(replies)}


def models_asked(provider):
    models, provider.requests = Counter(request.body["model"] for request in provider.requests), []
    return models


def test_voting_stops_exactly_when_the_winner_is_certain(pick, provider):
    def winner(votes):
        return max(votes, key=votes.count)

    for votes in itertools.chain(itertools.product("abc", repeat=3), itertools.product("ab", repeat=4)):
        endings = (itertools.product("abc", repeat=len(votes) - cast) for cast in range(1, len(votes) + 1))
        needed = next(
            cast for cast, rests in enumerate(endings, 1) if len({winner(votes[:cast] + rest) for rest in rests}) == 1
        )
        provider.script = in_turn(votes)
        assert pick.with_votes(len(votes))("x") == winner(votes)
        assert len(paid(provider)) == needed


def test_the_confidence_is_the_share_of_all_votes_which_are_kept(pick, provider):
    provider.script = in_turn("aaaba")
    voted = pick.with_votes(5)
    assert cell(voted.map)(["x"]) == ["a"]
    assert [request.body.get("temperature") for request in provider.requests] == [None] * 3
    assert cell(voted.map)(["x"], confidence=True) == cell(voted.map)(["x"], confidence=True) == [("a", 0.8)]
    assert len(provider.requests) == 5


@pytest.mark.parametrize(("temperature", "sent"), [(0, 0.7), (1.2, 1.2)])
def test_votes_are_never_greedy_and_are_reused_at_any_temperature(pick, provider, temperature, sent):
    provider.script = in_turn("a")
    voted = pick.using(settings={"temperature": temperature, "seed": 1}).with_votes(3)
    assert cell(voted.map)(["x"]) == cell(voted.map)(["x"]) == ["a"]
    assert [(one.body["temperature"], one.body.get("seed")) for one in provider.requests] == [(sent, None)] * 2


def test_an_invalid_reply_is_a_vote_for_nothing(pick, provider):
    provider.script = lambda request: {"it": "a" if len(provider.requests) == 1 else "z"}
    assert pick.with_votes(2).map(["x"], confidence=True) == [("a", 0.5)]
    with pytest.raises(kedi.errors.ModelCallError, match="z"):
        pick.with_votes(2)("y")


def test_records_are_voted_on_whole(session, provider):
    names = iter(["Ada", "Bo", "Bo"])
    provider.script = lambda request: {"who": {"name": next(names), "tags": []}}
    find = session.execute("~P(name, tags: list[str])\n@find(t) -> P:\n  >> <t> [who: P]\n  = `who`\n= `find`")
    assert find.with_votes(3)("x").name == "Bo"


def test_votes_do_not_repeat_a_tool_that_changes_things(provider):
    @kedi.tool(risk="mutating")
    def order(item: str) -> str:
        """Places an order."""

    @kedi.query(tools=[order])
    def buy(text: str) -> bool:
        """kedi
        > use: order
        >> <text> [done: bool]
        = `done`
        """

    with pytest.raises(kedi.errors.ModelCallError, match="each vote would run tools"):
        buy.with_votes(3)("x")
    assert not provider.requests


def unsure_or_invalid(request):
    if request.body["model"] == "large":
        return {"it": "c"} if request.prompts[0].startswith("plain") else sure(0.6, it="c")
    return {"sure": sure(0.8, it="a"), "invalid": sure(1, it="z")}.get(
        request.prompts[0].split()[0], sure(0.79, it="b")
    )


def test_unsure_and_invalid_rows_go_to_the_other_model_once(pick, provider):
    provider.script, rows = unsure_or_invalid, ["sure", "unsure", "invalid", "plain"]
    escalating = pick.with_escalation(LARGE, below=0.8)
    rated = [("a", 0.8), ("c", 0.6), ("c", 0.6), ("c", None)]
    assert cell(escalating.map)(rows, confidence=True) == rated
    assert models_asked(provider)["large"] == 3
    assert cell(escalating.map)(rows, confidence=True) == rated
    assert cell(escalating.map)(rows) == ["a", "c", "c", "c"]
    assert not provider.requests


def test_a_lower_threshold_pays_for_nothing_again(pick, provider):
    provider.script = unsure_or_invalid
    cell(pick.map)(["sure", "unsure"], confidence=True)
    paid(provider)
    assert cell(pick.with_escalation(LARGE, below=0.5).map)(["sure", "unsure"]) == ["a", "b"]
    assert not provider.requests


def test_escalation_needs_a_confidence_which_votes_can_give(pick, provider):
    provider.script = in_turn("a")
    with pytest.raises(kedi.BatchError, match="with_votes"):
        pick.with_escalation(LARGE).map(map(str, range(50)))
    assert models_asked(provider) == {"fake": 1}
    provider.script = in_turn("abac")
    assert pick.with_votes(3).with_escalation(LARGE)("x") == "c"
    assert models_asked(provider) == {"fake": 3, "large": 1}


def test_escalations_form_a_ladder_and_outrank_using(pick, provider):
    provider.script = unsure_or_invalid
    pick.using(model="openai-chat:small").with_escalation(LARGE).with_escalation("openai-chat:huge")("unsure")
    assert [request.body["model"] for request in provider.requests] == ["small", "large", "huge"]


def test_they_are_procedures(session, pick, provider):
    provider.script = in_turn("a")
    voted = pick.with_votes(3).with_escalation(LARGE)
    assert repr(voted).endswith(".with_votes(3).with_escalation('openai-chat:large', below=0.8)>")
    assert pickle.loads(pickle.dumps(voted))(text="x") == "a"
    assert voted.using(model="openai-chat:other")("x") == "a"
    assert models_asked(provider) == {"fake": 3, "other": 3}
    assert session.execute("[voted] = `pick.with_votes(1)`\n= It is <voted(x)>.") == "It is a."
    assert voted.estimate(map(str, range(100))).calls == 300
    with pytest.raises(TypeError, match="text"):
        voted()


def test_an_async_query_stays_async(provider):
    @kedi.query
    async def spam(text: str) -> bool:
        """kedi
        >> <text> is spam: [a: bool]
        = `a`
        """

    provider.script = lambda request: True
    assert asyncio.run(spam.with_votes(3)("x")) is True
    assert spam.with_votes(3).map(["x"]) == [True]


@pytest.mark.parametrize(
    "make",
    [
        lambda pick: pick.with_votes(0),
        lambda pick: pick.with_votes("3"),
        lambda pick: pick.with_escalation(None),
        lambda pick: pick.with_escalation(LARGE, below=80),
    ],
)
def test_bad_arguments_are_refused_at_once(pick, make):
    with pytest.raises(kedi.errors.ConfigurationError, match="cannot be"):
        make(pick)


@pytest.mark.parametrize("result", ["numpy.array([it, it])", "pandas.DataFrame([[it, it]])", "float('nan')"])
def test_results_that_will_not_say_that_they_are_equal(session, provider, result):
    provider.script = in_turn("a")
    session.execute("```\nimport numpy, pandas\n```")
    pick = session.execute(PICK.replace("(text):", "(text) -> Any:").replace("= `it`", f"= `{result}`"))
    assert pick.with_votes(3).map(["x"], confidence=True)[0].confidence == 1
