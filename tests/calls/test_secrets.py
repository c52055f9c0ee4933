"""Which values are taken for keys, and that a program gets its values as they came."""

import pandas as pd
import pytest

import kedi
from kedi_kernel.display.text import without_keys
from kedi_lang.cli import main
from kedi_lang.model import secrets
from kedi_lang.model.call_errors import InvalidReplyError
from tests.support.programs import calling, failure, run

LONG_KEY = "sk-proj-" + "a1B2c3D4" * 20


@pytest.fixture(autouse=True)
def _none_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", ())
    kedi.configure(adapter="direct")


def is_hidden(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    secrets.remember_environment_secrets()
    return secrets.redact(value) != value


@pytest.mark.parametrize(
    "setting",
    [
        "PARTITION_KEY=2026-01-31",
        "CACHE_KEY=9f86d081884c7d659a2feaa0c55ad015",
        "RUN_KEY=2026-01-31T08:00:00Z",
        "S3_KEY=exports/2026/orders_v2.parquet",
        "PRIMARY_KEY=customer_account_id",
        "EOS_TOKEN=<|endoftext|>",
        "DB_PASSWORD=postgres",
    ],
)
def test_data_is_not_taken_for_a_key(setting, monkeypatch):
    assert not is_hidden(*setting.split("="), monkeypatch)


@pytest.mark.parametrize(
    "setting",
    [
        "OPENAI_API_KEY=changeme",
        "GROQ_KEY=gsk_4fT9a0Lq2ZxV",
        "MY_KEY=sk-plain-words-only",
        "PRIMARY_KEY=9f86d081884c7d659a2feaa0c55ad015",
        "MAPS_KEY=123e4567-e89b-12d3-a456-426614174000",
        "ENCRYPTION_KEY=correct horse battery staple",
        "DEPLOY_TOKEN=a1b2c3d4e5",
        "DB_PASSWORD=2026-01-31",
    ],
)
def test_a_credential_is(setting, monkeypatch):
    assert is_hidden(*setting.split("="), monkeypatch)


def test_a_program_gets_what_the_model_said_even_if_it_is_a_key(provider, monkeypatch):
    monkeypatch.setenv("PARTITION_KEY", "2026-01-31")
    monkeypatch.setenv("DEPLOY_TOKEN", "a1b2c3d4e5")
    provider.script = lambda request: {"day": "2026-01-31", "token": "a1b2c3d4e5"}
    assert run(">> On [day: date] with [token].\n= <day> <token>") == "2026-01-31 a1b2c3d4e5"


def test_an_unfit_reply_is_quoted_with_no_part_of_a_key(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", LONG_KEY)
    provider.script = lambda request: {"n": LONG_KEY}
    shown = str(failure(">> Count [n: int].", kind=InvalidReplyError))
    assert "[redacted]" in shown and "a1B2" not in shown


def test_a_display_hides_a_key_that_pandas_has_cut_short():
    secrets.remember_secret(LONG_KEY)
    frame = pd.DataFrame({"said": [f"It is {LONG_KEY}", "sk-proj-other..."]})
    bundle = {"text/plain": repr(frame), "text/html": frame._repr_html_(), "application/json": {"a": [LONG_KEY]}}
    for shown in map(str, without_keys(bundle).values()):
        assert "[redacted]" in shown and "a1B2" not in shown
    assert "sk-proj-other..." in without_keys(bundle)["text/plain"]


def test_a_tools_result_reaches_the_model_whole_but_for_a_real_key(provider, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "a1b2c3d4e5")
    monkeypatch.setenv("PARTITION_KEY", "2026-01-31")
    provider.script = calling(("look", {}))
    tool = "@look():\n  > tool:\n    risk: read_only\n  = a1b2c3d4e5 2026-01-31\n> use: look\n"
    assert main(["-c", f"> adapter: pydantic\n{tool}[r] << Look."]) == 0
    assert provider.requests[-1].tool_results == ["[redacted] 2026-01-31"]


def test_a_key_that_the_model_gives_is_a_whole_value_and_is_printed_without_the_key(provider, monkeypatch, capsys):
    monkeypatch.setenv("DEPLOY_TOKEN", "a1b2c3d4e5")
    provider.script = lambda request: "a1b2c3d4e5"
    assert main(["-c", "[r] << Look.\n> show: <r>\n= <r> <`r[:2]`>"]) == 0
    assert capsys.readouterr().out == "[redacted]\n[redacted] a1\n"
