"""A job that is probably not what was meant says so before it pays."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.errors import KediExecutionError, KediTypeExecutionError
from kedi_lang.store.database import store_path
from kedi_lang.system.home import kedi_home

ASKS = "  >> <text> [team: Literal[`teams`]]\n"
RETURNS = "@f(text) -> Literal[`teams`]:\n" + ASKS + "  = `team`"
HOLDERS = {
    "a result": RETURNS,
    "an expression": "@f(text) -> list[Literal[`sorted(teams)`]] | None:\n" + ASKS + "  = `[team]`",
    "an argument": "@g(team: Literal[`teams`]):\n  = x\n@f(text):\n" + ASKS + "  = <g(<team>)>",
    "a field": "~Case(team: Literal[`teams`])\n@f(text) -> Any:\n" + ASKS + "  = `Case(team)`",
}


@pytest.mark.parametrize("edit", ["`teams.append('c')`", "[teams] = `dict.fromkeys('abc')`"])
@pytest.mark.parametrize("case", HOLDERS)
def test_an_added_label_warns_and_its_rows_are_paid_for_once(session, provider, capsys, case, edit):
    provider.script = lambda request: {"team": request.prompt.split()[0][-1]}
    f = session.execute(f"[teams] = `['a', 'b']`\n{HOLDERS[case]}\n= `f`")
    session.execute(edit)
    with pytest.raises(kedi.BatchError, match="1 of 2 rows failed") as failure:
        f.map(["a", "c"])
    assert "would refuse a new label such as 'c'. Run the definition of" in capsys.readouterr().err
    assert case == "a field" or failure.value.errors[1].hint.startswith("teams has changed since")
    session.execute(f"{HOLDERS[case]}\n= `f`").map(["a", "c"])
    assert len(provider.requests) == 2 and "has changed" not in capsys.readouterr().err


@pytest.mark.parametrize(("returns", "edit"), [("teams", "teams.pop()"), ("teams[:1]", "teams.append('c')")])
def test_labels_that_the_type_was_never_meant_to_have_get_no_warning(session, provider, capsys, returns, edit):
    provider.script = lambda request: {"team": "a"}
    f = session.execute(f"[teams] = `['a', 'b']`\n{RETURNS.replace('teams', returns, 1)}\n= `f`")
    session.execute(f"`{edit}`")
    assert f.map(["x"]) == ["a"] and "has changed" not in capsys.readouterr().err


@pytest.mark.parametrize("result", ["`team`", "<team>"])
def test_labels_that_were_all_replaced_are_refused_unless_the_result_is_computed(session, provider, result):
    provider.script = lambda request: {"team": "A"}
    computed = session.execute(f"[teams] = `['a']`\n{RETURNS.replace('`team`', '`team.lower()`')}\n= `f`")
    f = session.execute(f"{RETURNS.replace('`team`', result)}\n= `f`")
    session.execute("[teams] = `['A', 'B']`")
    with pytest.raises(KediTypeExecutionError, match="f would refuse every new label"):
        f.map(["x"])
    assert provider.requests == [] and computed.map(["x"]) == ["a"]


@kedi.query
def said(text: str, lang: str | None = "en", resume: str = "none", rpm: int = 0, notes=()) -> str:
    """kedi
    = <text> <lang> <resume> <rpm> <notes>
    """


@pytest.mark.parametrize("column", [pd.Series, pl.Series, np.array])
def test_a_column_for_a_scalar_warns(capsys, column):
    said.map(["a"], lang="de", notes=column(["de"]))
    assert capsys.readouterr().err == ""
    said.map(["a"], lang=column(["de"]))
    assert "lang= gives the whole column to every row of said" in capsys.readouterr().err


def test_a_column_in_another_case_warns(capsys):
    table = pd.DataFrame({"text": ["a"], "Lang": ["de"]})
    said.map(table, lang="fr")
    assert capsys.readouterr().err == ""
    assert said.map(table)[0].startswith("a en")
    assert "table.rename(columns={'Lang': 'lang'})" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "value"), [("resume", "my CV"), ("rpm", 3000)])
def test_an_option_that_was_meant_for_a_parameter_warns(capsys, name, value):
    assert said.map(["a"], **{name: value})[0].startswith("a en none 0")
    assert f"does not go to the parameter {name}" in capsys.readouterr().err


def test_resume_is_a_switch(session, capsys):
    f = session.execute("@f(job, resume):\n  = <job> <resume>\n= `f`")
    table = pd.DataFrame({"job": ["a"], "resume": ["b"]})
    for switch in (False, 0, np.True_):
        f.map(table, resume=switch)
    assert capsys.readouterr().err == ""
    f.map(table, resume="no")
    assert "got the str 'no'. Use True or False." in capsys.readouterr().err
    for rows, advice in ((["a"], "resume= is an option of the job"), (table[["job"]], "Add such a column")):
        with pytest.raises(KediExecutionError) as failure:
            f.map(rows, resume="my CV")
        assert failure.value.hint.startswith(advice)


@pytest.mark.parametrize("word", ["0", "False", "no", "1", "on"])
def test_a_word_for_off_or_on_names_no_store_unless_there_is_one(monkeypatch, tmp_path, word):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KEDI_STORE", word)
    assert store_path() == (kedi_home() / "answers.db" if word in ("1", "on") else None)
    Path(word).touch()
    assert store_path() == tmp_path / word


def test_looking_for_changed_labels_runs_none_of_the_users_code(session):
    session.execute("```\nclass Team:\n  name = 'desk'\n  def __repr__(self): 1 / 0\nteams = [Team()]\n```")
    same = session.execute("@same(x) -> Literal[`[team.name for team in teams]`]:\n  = <x>\n= `same`")
    assert same.map(["desk"]) == ["desk"]
