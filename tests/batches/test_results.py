"""What comes back from a batch, and what goes into one."""

from collections import Counter

import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.media import Image
from kedi_lang.calls.pricing import look_up_price
from kedi_lang.model.usage import Usage
from kedi_lang.store.scratch import Scratch
from tests.support.batch_jobs import MAKERS, OPENAI, ROUTES, double_in, doubled, doubling, noted_batches, number_in
from tests.support.fake_batches import LIMITS, Expired, Lost
from tests.support.fake_provider import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Drop, HttpError, Said
from tests.support.jobs import cell
from tests.support.media_files import picture

each_maker = pytest.mark.parametrize("maker", MAKERS)


@pytest.mark.parametrize("route", ROUTES)
def test_shuffled_results_land_on_their_rows_at_half_price_and_are_paid_for_once(provider, session, route):
    double, before = double_in(session, ROUTES[route]), kedi.usage()
    assert cell(double.map)(range(12), batch=True) == doubled(range(12))
    assert (provider.sizes, provider.requests) == ([12], [])
    after, price = kedi.usage(), look_up_price(ROUTES[route].split()[-1])
    assert (after.calls - before.calls, after.requests - before.requests) == (12, 12)
    assert after.cost - (before.cost or 0) == pytest.approx(12 * price(Usage(INPUT_TOKENS, OUTPUT_TOKENS)) / 2)
    assert noted_batches() == []
    assert cell(double.map)(range(12)) == doubled(range(12))
    assert cell(double.map)(range(14), batch=True) == doubled(range(14))
    assert (provider.sizes, provider.requests) == ([12, 2], [])


@each_maker
def test_failed_expired_and_missing_items_are_asked_again_but_not_for_ever(provider, session, maker):
    asked = Counter()

    def script(request):
        asked[n := number_in(request)] += 1
        once = {1: Expired(), 2: HttpError(500), 3: Lost(), 4: HttpError(429)}
        always = {5: Expired(), 6: HttpError(400, "too long"), 7: HttpError(500, "broken")}
        if failure := always.get(n) or (asked[n] == 1 and once.get(n)):
            raise failure
        return Said("{", finish="length") if n == 8 else doubling(request)

    provider.script, double = script, double_in(session, MAKERS[maker])
    results = double.map(range(10), batch=True, errors="keep")
    assert [results[n] for n in (0, 1, 2, 3, 4, 9)] == [0, 2, 4, 6, 8, 18]
    assert "expired with no result for this request (tried 3 times)" in results[5].message
    assert "too long" in results[6].message and "broken (tried 3 times)" in results[7].message
    assert "cut short" in results[8].message
    assert provider.sizes == [10, 6, 2]
    provider.script = doubling
    assert double.map(range(10), batch=True) == doubled(range(10))
    assert provider.sizes[3:] == [4]


@each_maker
def test_a_table_beyond_the_limits_is_split(provider, session, maker, monkeypatch):
    from kedi_lang.adapters.batches.anthropic import AnthropicBatches
    from kedi_lang.adapters.batches.openai import OpenAIBatches

    api, (items, size) = {"openai": OpenAIBatches, "anthropic": AnthropicBatches}[maker], LIMITS[maker]
    assert api.most_items == items and size - 20 < api.most_bytes <= size
    provider.limits[maker] = 5, 20_000
    monkeypatch.setattr(api, "most_items", 5)
    monkeypatch.setattr(api, "most_bytes", api.most_bytes - size + 20_000)
    double = session.execute(f"{MAKERS[maker]}@f(text) -> int:\n  >> Twice <text> is [twice: int].\n  = `twice`\n= `f`")
    assert double.map([str(n) for n in range(12)], batch=True) == doubled(range(12))
    assert provider.sizes == [5, 5, 2]
    # The limit is in bytes, and each of these characters takes six.
    assert double.map([f"{n} {'é' * 1200}" for n in range(5)], batch=True) == doubled(range(5))
    assert provider.sizes[3:] == [2, 2, 1]


def test_a_batch_that_overfills_the_accounts_queue_goes_in_smaller_ones(provider, session):
    def refuse_large(batch):
        batch.faults = [{"code": "token_limit_exceeded", "message": "Enqueued token limit"}] * (len(batch.items) > 3)

    provider.on_create = refuse_large
    assert double_in(session).map(range(8), batch=True) == doubled(range(8))
    assert provider.sizes == [8, 4, 2, 2, 2, 2]


def test_one_line_that_fails_a_whole_batch_fails_its_row_alone(provider, session):
    def refuse_three(batch):
        lines = [line for line, prompt in enumerate(batch.prompts, 1) if " 3 " in prompt]
        batch.faults = [{"code": "invalid_request", "message": "bad line", "line": line} for line in lines]

    provider.on_create = refuse_three
    *results, failure = double_in(session).map(range(4), batch=True, errors="keep")
    assert results == [0, 2, 4] and "bad line" in failure.message


@each_maker
def test_a_batch_that_somebody_cancels_is_not_sent_again_until_the_job_is(provider, session, maker):
    provider.on_create, double = lambda batch: setattr(batch, "is_cancelled", True), double_in(session, MAKERS[maker])
    with pytest.raises(kedi.BatchError, match="batch_0 was cancelled"):
        double.map(range(3), batch=True)
    provider.on_create = lambda batch: None
    assert double.map(range(3), batch=True) == [0, 2, 4]
    assert provider.sizes == [3, 3]


@each_maker
@pytest.mark.parametrize("is_accepted", [True, False])
@pytest.mark.parametrize("failure", [Drop(), HttpError(502)], ids=["dropped", "502"])
def test_a_submission_with_no_answer_is_repeated_only_if_it_did_not_arrive(
    provider, session, maker, is_accepted, failure
):
    failures = [failure]

    def fail_once(subject):
        if failures and (is_accepted or (subject.method == "POST" and subject.path.endswith("/batches"))):
            raise failures.pop()

    setattr(provider, "on_create" if is_accepted else "before", fail_once)
    assert double_in(session, MAKERS[maker]).map(range(3), batch=True) == [0, 2, 4]
    assert (provider.sizes, failures) == ([3], [])


@each_maker
def test_waiting_outlasts_a_provider_that_is_often_down(provider, session, maker):
    seen = Counter()

    def flake(http):
        seen[http.path] += 1
        if http.method == "GET" and seen[http.path] % 3 == 1:
            raise HttpError(503)

    provider.before = flake
    assert double_in(session, MAKERS[maker]).map(range(3), batch=True) == [0, 2, 4]
    assert provider.sizes == [3]


def test_a_setting_that_the_model_refuses_is_mended_in_the_next_round(provider, session):
    def script(request):
        if "temperature" in request.body:
            raise HttpError(400, {"message": "no", "code": "unsupported_value", "param": "temperature"})
        return doubling(request)

    provider.script = script
    assert double_in(session).using(settings={"temperature": 0}).map(range(3), batch=True) == [0, 2, 4]
    assert provider.sizes == [3, 3]


def test_a_backup_takes_what_the_first_model_keeps_failing(provider, session):
    def script(request):
        if request.body["model"] == "gpt-4o-mini" and number_in(request):
            raise HttpError(500)
        return doubling(request)

    provider.script = script
    double = double_in(session).using(fallback="openai-chat:gpt-4o", request_retries=1)
    assert double.map(range(3), batch=True) == [0, 2, 4]
    assert provider.sizes == [3, 2, 2]


@each_maker
def test_text_arrives_whole_and_no_key_is_stored(provider, session, maker, tmp_path, monkeypatch):
    monkeypatch.setenv("KEDI_STORE", str(store := tmp_path / "answers.db"))
    texts = ["a\u2028b\x85c", 'é "😀"\n\\', f"the key {KEY}"]
    provider.script = lambda request: texts[number_in(request)]
    say = session.execute(f"{MAKERS[maker]}@say(n: int):\n  [said] << <n>\n  = <said>\n= `say`")
    assert say.map(range(3), batch=True) == [*texts[:2], "the key [redacted]"]
    assert KEY.encode() not in store.read_bytes()


def test_frames_empty_tables_missing_cells_and_queries(provider, session):
    double = double_in(session)
    assert double.map([], batch=True) == [] and provider.sizes == []
    frame = double.map(pd.DataFrame({"n": pd.array([1, None, 3], "Int64")}, index=[7, 8, 9]), batch=True, errors="keep")
    assert frame["double"].dropna().to_dict() == {7: 2, 9: 6} and frame["error"].notna().tolist() == [
        False,
        True,
        False,
    ]
    assert double.map(pl.Series([4, 5]), batch=True).to_list() == [8, 10]

    @kedi.query
    async def twice(n: int) -> int:
        """kedi
        >> Two times <n> is [twice: int].
        = `twice`
        """

    assert twice.map([6, 7], batch=True) == [12, 14]
    assert (provider.sizes, provider.requests) == ([2, 2, 2], [])


def test_equal_rows_are_samples_unless_unique_and_a_repeat_is_a_new_pass(provider, session):
    numbers = iter(range(100))
    provider.script, double = lambda request: {"twice": next(numbers)}, double_in(session)
    first, second = cell(lambda: [double.map([1] * 3, batch=True) for _ in range(2)])()
    assert sorted(first + second) == list(range(6))
    assert cell(double.map)([1] * 3, batch=True) == first
    afresh = cell(double.map)([1] * 3, batch=True, resume=False)
    assert sorted(afresh) == [6, 7, 8] and cell(double.map)([1] * 3) == afresh
    assert cell(double.map)([2, 3, 2, 2], batch=True, unique=True) == [9, 10, 9, 9]
    assert provider.sizes == [3, 3, 3, 2]


def test_a_cassette_records_batches_and_replays_them_with_no_key_or_store(provider, tmp_path, monkeypatch):
    def run(mode, **keywords):
        with kedi.interactive(cassette=tmp_path / "calls.jsonl", cassette_mode=mode) as session:
            twice = "@f(n: int) -> int:\n  >> Twice <n> is [a: int].\n  >> Twice <a> is [b: int].\n  = `b`\n= `f`"
            return session.execute(OPENAI + twice).map([1, 3], **keywords)

    assert run("auto", batch=True) == run("refresh", batch=True) == [4, 12]
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("KEDI_STORE", "off")
    assert run("replay", batch=True) == run("replay") == [4, 12]
    assert (provider.sizes, provider.requests) == ([2, 2, 2, 2], [])


def test_pictures_go_into_a_batch_and_large_ones_wait_on_disk(provider, session, monkeypatch):
    spooled, run = [], Scratch.run
    monkeypatch.setattr(Scratch, "run", lambda self, sql, *values: spooled.extend(values) or run(self, sql, *values))
    provider.script = lambda request: request.body["messages"][0]["content"][1]["image_url"]["url"]
    echo = session.execute(f"> import: media\n{OPENAI}@echo(photo: Image):\n  [r] << See <<photo>>\n  = <r>\n= `echo`")
    photos = [Image.from_bytes(picture(size=(side, side), compress_level=0)) for side in (8, 100)]
    assert cell(echo.map)(photos, batch=True) == [photo.uri for photo in photos]
    assert (provider.sizes, provider.requests) == ([2], [])
    assert [photo.base64 in str(spooled) for photo in photos] == [False, True]
