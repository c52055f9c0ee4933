"""Which answers a job takes from the store, and which it pays for."""

import os
import stat
import subprocess
import sys

import dask.bag
import pandas as pd
import polars as pl
import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

import kedi
from kedi.agent_adapter import PydanticAdapter
from kedi_lang.adapters.servers import Servers
from kedi_lang.model.events import CallFinished, Notice
from kedi_lang.model.question import CallKind, Question
from tests.support.fake_provider import KEY, FakeProvider, HttpError
from tests.support.jobs import SAY, cell, paid
from tests.support.programs import Watcher


def refusing(provider, *prompts):
    """Until the function that this gives is called."""
    script = provider.script

    def refuse(request):
        if request.prompts[0] in prompts:
            raise HttpError(400, "no")
        return script(request)

    provider.script = refuse
    return lambda: setattr(provider, "script", script)


def test_a_finished_job_is_free_in_another_process_and_its_store_is_private(mapped, provider, store):
    first = mapped(["a", "b", "a"])
    source = SAY.replace("= `say`", "= `say.map(['a', 'b', 'a'])`")
    done = subprocess.run([sys.executable, "-m", "kedi", "-c", source], capture_output=True, text=True, check=True)
    assert (done.stdout, paid(provider)) == (f"{first}\n", ["a", "a", "b"])
    assert stat.S_IMODE(store.stat().st_mode) == 0o600 and os.listdir(store.parent) == [store.name]


@pytest.mark.parametrize(
    "edit",
    [("say", "tell"), ("= <said>", "`pass`\n  = `said[:]`"), ("direct", "pydantic"), ("<text>", "<`text.strip()`>")],
)
def test_an_edit_that_leaves_the_questions_alone_costs_nothing(session, say, provider, edit):
    first = say.map(["a", "b"])
    assert session.execute(SAY.replace(*edit)).map(["a", "b"]) == first and paid(provider) == ["a", "b"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_another_kind_of_table_or_unused_argument_costs_nothing(mapped, provider, frame):
    first = mapped(["a", "b"])
    assert list(mapped(frame({"text": ["b", "a"], "extra": [1, 2], "other": [3, 4]}))) == first[::-1]
    assert paid(provider) == ["a", "b"]


def test_rows_that_ask_the_same_stay_samples_and_keep_their_own(session, provider):
    joke = cell(session.execute("> adapter: direct\n@joke(n: int):\n  [r] << Joke\n  = <r>\n= `joke`").map)
    first = joke(range(100))
    assert len(set(first)) == len(paid(provider)) == 100
    more = joke(range(119, -1, -1))
    assert (more[:19:-1], len(set(more)), len(paid(provider))) == (first, 120, 20)


def test_single_calls_and_evals_neither_read_nor_write_the_store(session, say, provider):
    say("a")
    say.map(["a"])
    say("a")
    session.execute("@eval: say:\n  > data: rows:\n    = `['a']`\n  > metric: any(rows):\n    = `bool(say(rows))`")
    assert paid(provider) == ["a"] * 4


def test_a_repeat_is_a_new_pass_and_each_pass_is_kept(say, provider):
    def thrice():
        return [say.map(["a", "b"]) for _ in range(3)]

    passes = cell(thrice)()
    assert len({answer for one in passes for answer in one}) == len(paid(provider)) == 6
    assert cell(thrice)() == passes and cell(say.map)(["a", "b"]) == passes[0] and paid(provider) == []


def test_another_model_constant_or_order_and_an_estimate_start_no_pass(say, provider):
    rival = say.using(model="openai-chat:rival")
    say.estimate(["a", "b"])
    first, others = say.map(["a", "b"]), rival.map(["a", "b"])
    assert (say.map(["a", "b"], extra=1), say.map(["b", "a"])) == (first, first[::-1])
    assert cell(rival.map)(["a", "b"]) == others and paid(provider) == ["a", "a", "b", "b"]


def test_a_job_that_failed_is_resumed_and_not_repeated(say, provider):
    mend = refusing(provider, "b")
    first = say.map(["a", "b"], errors="keep")
    mend()
    assert say.map(["a", "b"])[0] == first[0] and paid(provider) == ["a", "b", "b"]


def test_a_row_that_repeats_its_own_job_gets_a_new_pass(session, say, provider):
    twice = cell(session.execute("@twice(text) -> list:\n  = `say.map([text]) + say.map([text])`\n= `twice`").map)
    (first,) = twice(["a"])
    assert len(set(first)) == 2 and twice(["a"]) == [first] and paid(provider) == ["a", "a"]


def test_resume_false_replaces_the_stored_answers(say, provider):
    old, new = say.map(["a", "a"]), say.map(["a", "a"], resume=False)
    assert not set(old) & set(new) and cell(say.map)(["a", "a"]) == new
    assert not set(old) & set(cell(say.map)(["a"] * 4))


def test_resume_false_replaces_what_a_row_would_borrow_and_a_failure_brings_nothing_old_back(mapped, provider):
    mapped(["a", "b"])
    mend = refusing(provider, "b")
    with pytest.raises(kedi.BatchError, match="With resume=False, running again pays for every row") as caught:
        mapped(pd.DataFrame({"text": ["a", "b"], "extra": 1}), resume=False)
    mend()
    paid(provider)
    assert mapped(["a", "b"])[0] == caught.value.partial[0] and paid(provider) == ["b"]


def test_resume_false_holds_for_a_job_inside_a_row(session, say):
    outer = cell(session.execute("@outer(text):\n  = `say.map([text], resume=False)[0]`\n= `outer`").map)
    assert outer(["a"]) != outer(["a"])


@pytest.fixture
def warm(say):
    return cell(say.using(settings={"temperature": 0.7}).map)


def test_with_a_temperature_only_an_unfinished_job_is_resumed(warm, say, provider):
    mend = refusing(provider, "b")
    first = warm(["a", "b"], errors="keep")
    mend()
    second = warm(["a", "b"])
    assert second[0] == first[0] and not set(second) & set(warm(["a", "b"]))
    paid(provider)
    cold = cell(say.using(settings={"temperature": 0}).map)
    assert cold(["a"]) == cold(["a"]) and paid(provider) == ["a"]


def test_a_job_that_finishes_leaves_an_unfinished_one_its_answers(session, warm, provider):
    mend = refusing(provider, "c")
    first = warm(["a", "b", "c"], errors="keep")
    mend()
    assert warm(["a"]) == first[:1] and warm(["a"]) != first[:1]
    namesake = session.execute(SAY.replace("<text>", "Say <text>")).using(settings={"temperature": 0.7})
    namesake.map(["a", "b", "c"])
    paid(provider)
    assert warm(["a", "b", "c"])[:2] == first[:2] and paid(provider) == ["c"]


@pytest.mark.parametrize("model", ["google:flash", "gemini/flash"])
@pytest.mark.parametrize("variable", ["GEMINI_API_BASE", "GOOGLE_GEMINI_BASE_URL"])
def test_gemini_at_another_address_is_another_server_under_either_name(model, variable, monkeypatch):
    question = Question(CallKind.RAW, ("hi",), model=model)
    usual = Servers().of(question)
    monkeypatch.setenv(variable, "http://127.0.0.1:1")
    assert Servers().of(question) != usual


def test_another_server_has_its_own_answers_and_a_new_password_is_no_new_server(mapped, provider, monkeypatch, store):
    first = mapped(["a"])
    with FakeProvider(lambda request: "other") as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert mapped(["a"]) == ["other"]
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url.replace("//", "//me:hunter2@") + "/?api_key=hunter3")
    assert mapped(["a"]) == first and paid(provider) == ["a"]
    assert b"hunter" not in store.read_bytes() and b"127.0.0.1" not in store.read_bytes()


def test_an_embedded_model_is_known_by_its_weights_and_our_prompting(tmp_path, monkeypatch):
    def server():
        return Servers().of(Question(CallKind.RAW, ("a",), model=f"local:{weights}"))

    (weights := tmp_path / "model.gguf").write_bytes(b"one")
    first = server()
    assert first == server() and first.is_steady
    weights.write_bytes(b"other")
    retrained = server()
    monkeypatch.setattr("kedi_lang.adapters.local.prompting.PROMPTING_VERSION", 0)
    assert len({first, retrained, server()}) == 3


class Own:
    kind, shortname = "agent-framework", "own"

    def __init__(self, answer):
        self.invoke_sync = lambda prompt, instructions: answer(prompt)


@pytest.mark.parametrize(
    "adapter_of",
    [
        Own,
        lambda answer: PydanticAdapter(
            FunctionModel(lambda turns, _: ModelResponse([TextPart(answer(turns[0].parts[0].content))]))
        ),
    ],
    ids=["a custom adapter", "a model object"],
)
def test_answers_of_the_users_own_code_only_resume_an_unfinished_job(adapter_of):
    asked = []

    def answer(prompt):
        asked.append(prompt)
        return str(1 / (asked != ["a", "b"]))

    with kedi.interactive(adapter=adapter_of(answer)) as session:
        mapped = cell(session.execute(SAY.removeprefix("> adapter: direct\n")).map)
        for _ in range(3):
            mapped(["a", "b"], concurrency=1, errors="keep")
    assert asked == ["a", "b", "b", "a", "b"]


def test_a_stored_answer_that_no_longer_passes_a_validator_is_asked_again_once(session, provider):
    source = """```
import pydantic
least = [0]
class Size(pydantic.BaseModel):
    n: int
    @pydantic.field_validator("n")
    def large(cls, n):
        assert n >= least[0]
        return n
```
@size(text) -> int:
  >> <text> has [size: Size].
  = `size.n`
= `size`"""
    provider.script, mapped = lambda request: {"size": {"n": len(provider.requests)}}, cell(session.execute(source).map)
    assert mapped(["a"]) == [1]
    session.execute("`least[0] = 2`")
    assert mapped(["a"]) == mapped(["a"]) == [2]


def test_a_backups_answer_is_credited_to_it_and_reused_while_it_is_a_backup(say, provider, quick_retries):
    def script(request):
        if request.body["model"] == "fake" and is_down:
            raise HttpError(503)
        return request.body["model"]

    provider.script, is_down, guarded = script, True, say.using(fallback="openai-chat:spare", request_retries=0)
    assert guarded.map(["a"]) == ["spare"]
    is_down = False
    with Watcher() as watcher:
        assert guarded.map(["a"]) == ["spare"]
    assert [event.call.model for event in watcher.seen(CallFinished)] == ["openai-chat:spare"]
    assert cell(say.map)(["a"]) == ["fake"]


def test_an_answer_that_holds_a_key_is_whole_once_and_stored_without_it(say, provider, store):
    provider.script = lambda request: f"It is {KEY}"
    with Watcher() as watcher:
        assert say.map(["a", "b"]) == [f"It is {KEY}"] * 2
    assert ["kept without it" in notice.text for notice in watcher.seen(Notice)] == [True]
    assert cell(say.map)(["a"]) == ["It is [redacted]"] and KEY.encode() not in store.read_bytes()


def test_any_text_comes_back_whole(mapped, provider):
    provider.script = lambda request: 'é"\\ \x00 😀 \ud800 \n'
    assert mapped(["\x00'\"", "b"]) == mapped(["\x00'\"", "b"]) == ['é"\\ \x00 😀 \ud800 \n'] * 2
    assert len(provider.requests) == 2


def test_the_store_can_be_moved_or_turned_off(mapped, provider, monkeypatch, tmp_path, store):
    monkeypatch.setenv("KEDI_STORE", str(tmp_path / "new" / "mine.db"))
    assert mapped(["a"]) == mapped(["a"]) and (tmp_path / "new" / "mine.db").exists()
    monkeypatch.setenv("KEDI_STORE", "off")
    assert mapped(["a"]) != mapped(["a"]) and not store.exists()
    refusing(provider, "a")
    with pytest.raises(kedi.BatchError, match="pays for every row, because KEDI_STORE is off"):
        mapped(["a"])


def computed(say, rows, partitions):
    return say.map(dask.bag.from_sequence(rows, npartitions=partitions)).compute(scheduler="threads")


def test_partitions_share_the_store_but_never_an_answer(say, provider):
    first = computed(say, ["a"] * 12, 3)
    assert len(set(first)) == len(paid(provider)) == 12
    assert computed(say, ["a"] * 12, 3) == first
    assert set(computed(say, ["a"] * 12, 4)) == set(say.map(["a"] * 12)) == set(first) and paid(provider) == []


def test_a_job_that_is_computed_in_between_does_not_undo_a_partitions_claims(say):
    def partitions():
        return say.map(dask.bag.from_sequence(["a"] * 4, npartitions=2)).to_delayed()

    stored, (first, second) = say.map(pd.DataFrame({"text": "a", "extra": range(4)})), partitions()
    answers = first.compute(scheduler="sync")
    partitions()[1].compute(scheduler="sync")
    assert sorted(answers + second.compute(scheduler="sync")) == sorted(stored)


def test_a_lazy_result_asks_afresh_once(say):
    old, lazy = say.map(["a"]), say.map(dask.bag.from_sequence(["a"]), resume=False)
    assert old != lazy.compute(scheduler="sync") == lazy.compute(scheduler="sync")


def test_with_a_temperature_a_lazy_result_is_paid_for_once_and_a_new_one_again(say, provider):
    warm = say.using(settings={"temperature": 1})
    lazy = warm.map(dask.bag.from_sequence(["a", "b"], npartitions=2))
    first = lazy.compute(scheduler="sync")
    assert lazy.compute(scheduler="sync") == first and not set(first) & set(computed(warm, ["a", "b"], 2))
