"""What makes a cell stale, and what does not."""

import gc
import sys
import weakref

import pytest

import kedi

SHOUT = "%%kedi\n@shout(text) -> str:\n  = <text>!"
ASK = "%%kedi\n@ask(text) -> str:\n  >> <text> is [kind].\n  = <kind>"
TABLE = "import pandas as pd\ndf = pd.DataFrame({'text': ['a', 'b']})"


def test_hooks_add_up_so_an_earlier_one_still_counts(anywhere, provider):
    first = "%%kedi\n> hooks:\n  user_prompt_submit: `lambda event: None`"
    anywhere.run_all(first=first, second="%%kedi\n> hooks:\n  post_tool_use: `print`", ask=ASK)
    anywhere.run("first", first.replace("None", "print(event.content)"))
    assert "ask" in anywhere.reasons()


def test_a_column_and_its_plot_follow_their_procedure(anywhere):
    anywhere.run_all(
        table=TABLE,
        head="df.head()",
        shout=SHOUT,
        column="df['loud'] = shout.map(df['text'])",
        other="df['size'] = df.text.str.len()",
        plot="df['loud'].value_counts()",
    )
    assert anywhere.stale() == []
    anywhere.run("shout", SHOUT.replace("!", "?"))
    assert anywhere.reasons() == {
        "column": "shout changed in <shout>",
        "plot": "it uses df['loud'] from <column>, which is stale",
    }
    anywhere.run("column")
    assert anywhere.reasons() == {"plot": "df['loud'] changed in <column>"}
    assert list(anywhere.run("plot").index) == ["a?", "b?"]
    assert anywhere.stale() == []


def test_loading_a_table_again_loses_its_columns(anywhere):
    anywhere.run_all(table=TABLE, head="df.head()", column="df['n'] = 1", fix="df.loc[0, 'n'] = 2", plot="df.n.sum()")
    anywhere.run("table")
    assert anywhere.reasons()["column"] == "its df['n'] was lost when <table> ran"
    assert {"column", "fix"} <= set(anywhere.stale()) and "head" not in anywhere.stale()
    anywhere.run_stale()
    assert (anywhere.stale(), anywhere.run("plot")) == ([], 3)
    anywhere.run("column")
    assert anywhere.stale()[0] == "fix"


@pytest.mark.parametrize(
    ("definition", "use", "old", "new"),
    [
        (SHOUT, "shout('a')", "!", "?"),
        ("%%kedi\n~Pet(name, legs: int)", "%%kedi\n@walk(pet: Pet):\n  = x", "int", "float"),
        ("%%kedi\n[limit] = 5", "%%kedi\n= <limit>", "5", "6"),
        ("%%kedi -o limit\n= `5`", "%%kedi\nlimit", "5", "6"),
        ("%%kedi\n```\nlimit = 5\n```", "%%kedi\n> loop [n]: `range(limit)`:\n  `n`", "5", "6"),
        ("%%kedi\n> model: openai:a", ASK, ":a", ":b"),
        ("%%kedi\n> system: Be brief.", ASK, "brief", "kind"),
        ("%%kedi\n> settings:\n  temperature: 0", ASK, "0", "1"),
        ("%%kedi\n> profile: calm:\n  > model: openai:a", "%%kedi\n> use: calm", ":a", ":b"),
        ("%%kedi\n@one() -> int:\n  = `1`", "%%kedi\n@test: one:\n  > case: a:\n    `assert one()`", "1", "2"),
        ("def half(n):\n    return n / 2", "half(4)", "2", "3"),
        ("import functools\n@functools.cache\ndef half(n):\n    return n / 2", "half(4)", "2", "3"),
        ("class Box:\n    size = 2", "Box.size", "2", "3"),
        ("half = lambda n: n / 2", "half(4)", "2", "3"),
        ("import math as m", "m.sqrt(4)", "math", "cmath"),
        ("from math import sqrt", "sqrt(4)", "math", "cmath"),
        ("from math import *", "sqrt(4)", "math", "cmath"),
        ("LABELS = ['a', {'b': 1.5}]", "len(LABELS)", "1.5", "2"),
        (TABLE, "df.shape", "'b'", "'c'"),
        ("floor = 1", f"{TABLE}\ndf.query('text.str.len() > @floor')", "1", "2"),
        ("%%time\nlimit = 5", "%time limit + 1", "5", "6"),
        ("%%capture\nlimit = 5", "f'{limit}'", "5", "6"),
    ],
)
def test_only_a_real_change_makes_a_user_stale(anywhere, definition, use, old, new):
    anywhere.run_all(definition=definition, use=use, unrelated="1 + 1")
    anywhere.run("definition")
    anywhere.run("definition", definition + "\n\n# A remark")
    assert anywhere.stale() == []
    anywhere.run("definition", definition.replace(old, new))
    assert anywhere.stale() == ["use"]
    anywhere.run("use")
    assert anywhere.stale() == []


def test_functions_read_their_names_when_they_are_called(anywhere):
    anywhere.run_all(
        outer="%%kedi\n@outer(text) -> str:\n  = <shout(<text>)>\n@apart() -> str:\n  = no",
        shout="%%kedi\n@shout(text) -> str:\n  = <text>`mark()`",
        mark="def mark():\n    return sign",
        sign="sign = '!'",
        box="class Box:\n    def open(self):\n        return outer('a')\nbox = Box()",
        variant="twin = outer.using(model='openai:a')",
        call="outer('a')",
        method="box.open()",
        copy="twin('a')",
        other="apart()",
    )
    anywhere.run("sign", "sign = '?'")
    assert {"call", "method", "copy"} <= set(anywhere.stale())
    assert not {"outer", "shout", "mark", "other"} & set(anywhere.stale())
    anywhere.run_stale()
    anywhere.run("outer", anywhere.cells["outer"].replace("no", "yes"))
    assert anywhere.stale() == ["other"]


def test_a_function_that_binds_a_global(notebook):
    notebook.run_all(define="def load(n):\n    global size\n    size = n", call="load(1)", use="size")
    notebook.run("call", "load(2)")
    assert notebook.reasons() == {"use": "size changed in <call>"}


def test_a_query_follows_the_notebook_and_the_defaults(notebook):
    query = 'import kedi\n@kedi.query\ndef greet(name: str) -> str:\n    """kedi\n    = <shout(<name>)>\n    """'
    notebook.run_all(shout=SHOUT, model="%%kedi\n> model: openai:a", query=query)
    notebook.run_all(defaults="kedi.configure(effort='low')", call="greet('Bo')")
    try:
        for name, old, new in (("shout", "!", "?"), ("model", ":a", ":b"), ("defaults", "low", "high")):
            notebook.run(name)
            assert notebook.stale() == []
            notebook.run(name, notebook.cells[name].replace(old, new))
            assert list(notebook.run_stale()) == ["call"]
    finally:
        kedi.reset_config()


def test_directives_that_change_no_answer(anywhere):
    anywhere.run_all(budget="%%kedi\n> budget:\n  request_limit: 5", ask=ASK)
    anywhere.run_all(shout=SHOUT)
    anywhere.run("budget", anywhere.cells["budget"].replace("5", "6"))
    assert anywhere.stale() == []
    anywhere.run("budget", "%%kedi\n> model: openai:a")
    assert anywhere.reasons() == {"ask": "> model: changed in <budget>"}


def test_a_name_bound_again_further_down_is_no_change(notebook):
    notebook.run_all(a="x = 1", b="x * 2", c="x = x + 1", d="x * 3", e="x = 9", f="x", g="del x")
    notebook.run_all(first="%%kedi\n> model: openai:a", ask=ASK, second="%%kedi\n> model: openai:b")
    assert notebook.stale() == []


def test_scratch_names_tie_no_cells_together(anywhere):
    anywhere.run_all(one="for i in range(2):\n    fig = i\nfig", two="for i in range(3):\n    fig = -i\nfig")
    anywhere.run("one")
    assert anywhere.stale() == []


def test_counting_up_twice(notebook):
    notebook.run_all(start="x = 1", step="x = x + 1", show="x")
    notebook.run("step")
    assert notebook.reasons() == {
        "start": "<step> needs x as it was here",
        "step": "it ran again on the x that it had already changed",
        "show": "x changed in <step>",
    }
    assert notebook.run_stale()["show"] == 2


def test_cleaning_twice_is_harmless(anywhere):
    anywhere.run_all(table=TABLE, clean="df = df.dropna()", strip="df['text'] = df['text'].str.strip()", show="df")
    anywhere.run("strip")
    assert anywhere.stale() == []


def test_without_ids_any_later_binding_is_a_change(notebook):
    notebook.restart("bare")
    notebook.run_all(start="x = 1", use="y = x * 2", step="x = x + 1")
    notebook.run("step")
    assert notebook.reasons() == {"use": "x changed in <step>"}
    notebook.run("edited", "y = x * 3")
    assert notebook.stale() == []
    notebook.run("delete", "del x")
    assert notebook.reasons() == {"edited": "x was deleted in <delete>"}


def test_a_failed_run_clears_no_mark(anywhere):
    anywhere.run_all(start="n = 1", use="share = 6 // n", show="share")
    anywhere.run("typo", "n = = 2", fails=True)
    anywhere.run("early", "missing\nn = 2", fails=True)
    assert anywhere.stale() == []
    anywhere.run("start", "n = 0")
    anywhere.run("use", fails=True)
    assert anywhere.stale() == ["use", "show"]
    anywhere.run("start", "n = 2\nmissing", fails=True)
    assert anywhere.run_stale() == {"use": None, "show": 3}


def test_deleted_moved_and_emptied_cells(notebook):
    notebook.run_all(one="x = 1", two="x = 2", show="x")
    notebook.move("two", "one", "show")
    assert notebook.reasons() == {"one": "<show> needs x as it was here", "show": "x changed in <one>"}
    notebook.move("one", "two", "show")
    assert notebook.stale() == []
    cells = dict(notebook.cells)
    notebook.move("show")
    assert notebook.reasons() == {"show": "x came from a cell that has been deleted"}
    notebook.cells = cells
    assert notebook.stale() == []
    notebook.move("two", "show")
    notebook.run("two", "y = 2")
    assert notebook.reasons() == {"show": "x is no longer in <two>"}


def test_a_definition_below_its_use_runs_first(notebook):
    notebook.run_all(start="k = 1", helper="size = k", use="size")
    notebook.move("start", "use", "helper")
    assert notebook.stale() == []
    notebook.run("start", "k = 2")
    assert notebook.stale() == ["helper", "use"]


def test_new_ids_after_a_reload(notebook):
    notebook.run_all(start="x = 1", show="x")
    notebook.run("start", "x = 2")
    assert notebook.stale() == ["show"]
    for found in (notebook.cells, notebook.counts):
        found.update({f"new {name}": found.pop(name) for name in list(found)})
    assert notebook.reasons() == {"new show": "x changed in <new start>"}


def test_resets(anywhere):
    anywhere.run_all(start="x = 1", show="x")
    anywhere.run("start", "x = 2")
    anywhere.run("reset", "%reset -f")
    assert anywhere.stale() == []


def test_values_are_neither_kept_nor_run(notebook):
    notebook.run("kind", "class Touchy:\n    def __reduce_ex__(self, _): raise SystemExit\n    __eq__ = __reduce_ex__")
    notebook.run_all(make="one = Touchy(); many = [one]; many.append(many)", use="len(many);")
    gone = weakref.ref(notebook.shell.user_ns["one"])
    notebook.run("make")
    gc.collect()
    assert (gone(), notebook.stale()) == (None, ["use"])


TEXT = "open('given.csv').read()"


@pytest.mark.parametrize(
    ("definition", "use"),
    [
        ("made = ask.with_examples('given.csv', 'kind')", "made"),
        (f"made = {{'a': ask, 'b': ask.using(system={TEXT}).with_votes(3)}}", "made"),
        (f"%%kedi\n> system: <`{TEXT}`>", ASK.replace("@ask", "@other")),
        (f"%%kedi\n> settings:\n  stop: `[{TEXT}]`", ASK.replace("@ask", "@other")),
        (f"import kedi\nkedi.configure(system={TEXT})", "ask.map([])"),
        (f"%%kedi\n~Made(kind: Literal[`{{'a': {TEXT}, 'b': 'B'}}`])", "Made"),
        (f"%%kedi\n@made(text = `{TEXT}`):\n  = <text>", "made()"),
        (f"import functools\nmade = functools.partial(len, {TEXT})", "made()"),
        (f"made = (lambda text: lambda: text)({TEXT})", "made()"),
        (f"import enum\nMade = enum.Enum('Made', {TEXT})", "Made"),
    ],
)
def test_what_was_made_from_a_file_changes_when_it_is_read_again(notebook, tmp_path, monkeypatch, definition, use):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "given.csv").write_text("text,kind\nhello,greeting")
    notebook.run_all(ask=ASK, definition=definition, use=use)
    notebook.run("definition")
    assert notebook.stale() == []
    (tmp_path / "given.csv").write_text("text,kind\nhello,farewell")
    notebook.run("definition")
    assert notebook.stale() == ["use"]


def test_equal_results_with_confidences_are_no_change(notebook):
    notebook.run_all(shout=SHOUT, rated="rated = shout.map(['a'], confidence=True)", use="rated")
    notebook.run("rated")
    assert notebook.stale() == []


def test_a_long_text_inside_a_value_is_not_copied_to_compare_it(anywhere):
    anywhere.run_all(make="books = [{'text': 'é' * 1_000_001}]", count="len(books)")
    assert sys.getsizeof(anywhere.shell.user_ns["books"][0]["text"]) < 1_001_000
    anywhere.run("make")
    assert anywhere.stale() == ["count"]
