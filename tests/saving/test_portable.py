import dataclasses
import hashlib
import json
import os
import random
import re
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import kedi
from kedi_lang.saving import frames, kinds
from tests.saving.everything import DECLARATIONS, VALUES
from tests.support.fake_provider import KEY, UseTools

FIXTURE = Path(__file__).with_name("version_1.json")
NEVER_USED = "sk-proj-" + "Zq81" * 8


@pytest.fixture
def file(tmp_path):
    return tmp_path / "session.json"


def value(session, expression):
    return session.execute(f"= `{expression}`")


def sealed(body):
    text = json.dumps(body, sort_keys=True, separators=(",", ":")).encode()
    return json.dumps({"kedi_session": 1, "sha256": hashlib.sha256(text).hexdigest(), "session": body}).encode()


def holding(written):
    items = [["python", "x", written, None]]
    return sealed({"format": "portable", "objects": [], "modules": [], "items": items, "left_out": []})


def refusal(data, **options):
    with pytest.raises(kedi.SessionLoadError) as caught:
        kedi.load_session(data, **options)
    assert caught.value.hint
    return caught.value.message


@pytest.mark.parametrize("source", ["now", "version 1"])
def test_all_that_was_saved_comes_back_without_a_call(source, provider, session, file):
    session.execute(VALUES)
    session.execute(DECLARATIONS)
    with kedi.load_session(session.dump(file) if source == "now" else FIXTURE) as loaded:
        assert not provider.requests
        for name in (
            "numbers",
            "texts",
            "paths",
            "times",
            "containers",
            "arrays",
            "cells",
            "boat",
            "quoted",
            "note",
            "Berth",
            "fares",
            "boats",
        ):
            assert repr(value(loaded, name)) == repr(value(session, name))
        pd.testing.assert_frame_equal(value(loaded, "frame"), value(session, "frame"))
        pd.testing.assert_frame_equal(value(loaded, "nothing"), pd.DataFrame())
        pd.testing.assert_series_equal(value(loaded, "daily"), value(session, "daily"))
        assert value(loaded, "polar.schema, polar.rows()") == value(session, "polar.schema, polar.rows()")
        assert value(loaded, "same[0] is same[1] is numbers and parts.part[0] is boat and type(boat) is Part")
        assert value(loaded, "note.data, callable(read_text_file)") == (b"Tide table", True)
        assert value(loaded, "piece.end, Verdict.model_json_schema()") == value(
            session, "13, Verdict.model_json_schema()"
        )
        models = "repr(sailings), sailings[0].model_fields_set, Sailing.model_json_schema(), Tide('low') == 'low'"
        assert value(loaded, models) == value(session, models)
        with pytest.raises(kedi.errors.KediExecutionError, match="boat must be Part"):
            loaded.execute("[boat] := `1`")
        with pytest.raises(kedi.errors.KediExecutionError, match="greater than or equal to 1"):
            value(loaded, "Part('x', size=0)")
        for each in (session, loaded):
            each.execute("[a] = `triage('  A   late ferry')`\n[b] = `careful('x')`\n[d] = `fare_for('Hoy')`")
            each.execute("> use: clerk\n[c] << Hello")
    sent = [request.body for request in provider.requests]
    assert sent[: len(sent) // 2] == sent[len(sent) // 2 :]
    assert [sent[at]["model"] for at in (0, 1, -1)] == ["first", "third", "second"]


def test_the_fixture_has_every_kind_and_no_path_into_the_implementation():
    text = FIXTURE.read_text()
    assert [tag for tag in (*kinds.BY_TAG, *frames.BY_TAG) if f'["{tag}"' not in text] == []
    assert "kedi_lang" not in text


def test_no_member_that_a_file_may_name_is_renamed_or_removed():
    classes = {kind.tag: held for held, kind in kinds.KINDS.items()}
    for tag, members in json.loads(FIXTURE.with_name("version_1_members.json").read_text()).items():
        assert {*members.split()} <= {field.name for field in dataclasses.fields(classes[tag])}, tag


@pytest.mark.parametrize(
    "fragment, expression",
    [
        ("@x():\n  = ```\n  return '''a\n     \n  b'''\n  ```", "x()"),
        ("`from kedi import type as x`", "x is kedi.type"),
        ("~T(a: int, b: int = `2`)\n[x] = `T(1)`", "x.model_dump(exclude_unset=True)"),
        (
            "```\ndef x():\n    return '''a\n    \n    b'''\nx.__name__, x.__doc__ = 'y', 'z'\n```",
            "x(), x.__name__, x.__doc__",
        ),
        (
            "```\nif True:\n    def x(key=lambda: 1):\n        return '''a\n        b'''\nx.__defaults__ = (1,)\n```",
            "x()",
        ),
    ],
)
def test_details_come_back_as_they_were(fragment, expression, session, file):
    session.execute(fragment)
    with kedi.load_session(session.dump(file)) as loaded:
        assert value(loaded, expression) == value(session, expression)


@pytest.mark.parametrize(
    "code",
    [
        "import pandas\nx = pandas.bdate_range('2030-01-01', periods=3, freq='C', holidays=['2030-01-02'])",
        "import enum\nx = enum.Enum('E', ['_a'])",
        "import dataclasses\n@dataclasses.dataclass\nclass x:\n    a: int\n    def __repr__(self): ...",
        "import dataclasses\n@dataclasses.dataclass\nclass x:\n    a: int\n    rate = 2",
        "from kedi_lang.runtime.session import Session as x",
    ],
)
def test_what_would_not_load_as_it_is_is_an_obstacle(code, session, file):
    session.execute(f"```\n{code}\n```")
    with pytest.raises(kedi.SessionDumpError) as caught:
        session.dump(file)
    assert [one.subject for one in caught.value.obstacles] == ["x"]


def test_a_bound_function_keeps_its_program_or_goes_on_reloading_it(session, file, tmp_path):
    (program := tmp_path / "greet.kedi").write_text("= Hello <name>")
    bound = f"@kedi.bind({str(program)!r}, reload=%s)\ndef %s(name): ...\n"
    session.execute(f"```\n{bound % (False, 'fixed')}{bound % (True, 'live')}```")
    session.dump(file)
    program.write_text("= Goodbye <name>")
    with kedi.load_session(file) as loaded:
        assert value(loaded, "fixed('Ann'), live('Ann')") == ("Hello Ann", "Goodbye Ann")


def test_a_new_process_loads_what_a_model_answered(provider, session, file):
    session.execute("~Port(name: str)\n>> The capital is [port: Port].\n@loud() -> str:\n  = `port.name.upper()`")
    kedi.dump_session(session, file)
    code = "import kedi, sys; print(kedi.load_session(sys.argv[1]).execute('= <loud()>'))"
    printed = subprocess.check_output([sys.executable, "-c", code, file], text=True)
    assert (printed.strip(), len(provider.requests)) == (value(session, "loud()"), 1)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_what_was_loaded_can_be_saved_again_and_sees_later_changes(session, file):
    session.execute("```\nrate = 2\ndef cost(n):\n    return n * rate\n```\n@twice(n: int) -> int:\n  = `cost(n)`")
    with kedi.load_session(session.dump(file)) as first, kedi.load_session(first.dump(file)) as second:
        second.execute("`rate = 5`")
        assert value(second, "twice(3)") == 15


def test_an_imported_module_is_kept_and_does_not_run_again(provider, session, file, tmp_path):
    module = "```\ndef shout(text):\n    return text.upper()\n```\n[motto] << Say one.\n@greet():\n  = <shout(<motto>)>"
    (tmp_path / "port.kedi").write_text(module + "\n> export: *")
    session.execute("> import: port")
    (tmp_path / "port.kedi").unlink()
    with kedi.load_session(session.dump(file)) as loaded:
        assert (value(loaded, "greet()"), len(provider.requests)) == (value(session, "greet()"), 1)


def test_a_table_of_results_keeps_its_records(provider, session, file):
    session.execute(
        "~Port(name: str)\n~Trip(port: Port)\n@read(text) -> Trip:\n  >> <text> is [trip: Trip].\n  = `trip`"
    )
    session.execute("```\nimport pandas as pd\ntrips = read.map(pd.Series(['a', 'b']))\n```")
    with kedi.load_session(session.dump(file)) as loaded:
        assert value(loaded, "trips.port[1].name") == value(session, "trips.port[1].name")
        assert value(loaded, "trips.to_parquet()") == value(session, "trips.to_parquet()")


def test_every_obstacle_is_listed_and_the_earlier_file_stays(provider, session, file):
    before = session.dump(file).read_bytes()
    session.execute(
        "```\nclass Boat: ...\nboats = [Boat()]\nf = lambda: 1\nloop = []\nloop.append(loop)\nfine = 1\n```"
    )
    session.execute("> history: enabled\n[reply] << Hello")
    with pytest.raises(kedi.SessionDumpError) as caught:
        session.dump(file)
    assert dict(caught.value.obstacles) == {
        "Boat": "it is or holds the Python class Boat",
        "boats": "it is or holds an object of class Boat",
        "f": "it is or holds a lambda",
        "loop": "it holds itself",
        "the history": "it has earlier turns",
    }
    assert file.read_bytes() == before and os.listdir(file.parent) == [file.name]


@pytest.mark.parametrize("format", ["portable", "python"])
@pytest.mark.parametrize(
    "fragment",
    [
        "`x = {'a': [__import__('os').environ['OPENAI_API_KEY'].encode()]}`",
        f"`x = __import__('pandas').Series(['a', 'see {NEVER_USED}'])`",
        f"`x = __import__('polars').Series(['{KEY}'])`",
        f"@x():\n  = {NEVER_USED}",
        f"`x = __import__('numpy').array(['{KEY}'])`",
        "> profile: x:\n    > settings:\n        api_key: tides-and-ferries",
        "```\ndef x():\n    return {'X-Api-Key': 'c0ffee-93aa-f00d'}\n```",
        "`service_token = 'f00d-93aa-c0de-17'`",
        "`x = {'Authorization': 'Bearer 93aac0de17'}`",
        "`x = 'postgresql://ann:tides@db/ferries'`",
    ],
)
def test_a_value_with_a_key_is_an_obstacle(fragment, format, provider, session, file):
    session.execute(fragment)
    with pytest.raises(kedi.SessionDumpError) as caught:
        session.dump(file, format)
    assert [one.reason for one in caught.value.obstacles] == ["it holds a key"] and not file.exists()


def test_ordinary_words_are_no_keys_and_settings_lose_theirs(session, file, caplog):
    session.execute(
        "`key, token, text = 'ticket_id', 'New York 2030', 'task-management-software-for-harbours sk-learn'`"
    )
    session.execute("> settings:\n    api_key: tides-and-ferries\n    temperature: 0.25\n@p():\n  = a")
    session.execute(
        "> mcp:\n    transport: http\n    url: http://127.0.0.1:9\n    headers: `{'X-Token': 'c0ffee-93aa'}`"
    )
    text = session.dump(file).read_text()
    assert "tides-and" not in text and "c0ffee" not in text and "0.25" in text and "127.0.0.1:9" in text
    assert "without their keys" in caplog.text


def test_a_slice_of_a_polars_frame_leaves_the_other_rows_behind(session, file):
    session.execute(f"`x = __import__('polars').DataFrame({{'a': ['a text of some length', '{NEVER_USED}']}})[:1]`")
    with kedi.load_session(session.dump(file)) as loaded:
        assert value(loaded, "x").equals(pl.DataFrame({"a": ["a text of some length"]}))


def test_another_file_is_not_overwritten(session, tmp_path):
    (table := tmp_path / "tickets.csv").write_text("id\n1\n")
    for path, cause in ((table, "is not a saved session"), (tmp_path, "not a file"), (tmp_path / "a/b", "no folder")):
        with pytest.raises(kedi.SessionDumpError, match=cause):
            session.dump(path)
    assert table.read_text() == "id\n1\n"


def test_a_file_as_editors_save_it_still_opens(session, file):
    session.execute("[port] = Tórshavn")
    text = json.dumps(json.loads(session.dump(file).read_text()), indent=4, sort_keys=True, ensure_ascii=False)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        with kedi.load_session(text.replace("\n", "\r\n").encode(encoding)) as loaded:
            assert value(loaded, "port") == "Tórshavn"
            file.write_bytes(text.encode(encoding))
            loaded.dump(file)


def test_a_damaged_file_is_refused_with_its_cause(file):
    whole = FIXTURE.read_bytes()
    assert "is empty" in refusal(b"")
    assert "cut short" in refusal(whole[:500])
    assert "does not match its hash" in refusal(whole.replace(b"billing", b"Billing"))
    assert "format version 2" in refusal(whole.replace(b'"kedi_session": 1', b'"kedi_session": 2'))
    assert "is not a saved session" in refusal(b'{"cells": []}')
    assert "No such file" in refusal(file)
    assert "does not know" in refusal(holding(["hologram"]))
    assert "needs the module no_such_library" in refusal(holding(["module", "no_such_library"]))


def test_a_wrong_part_under_a_right_hash_is_refused_or_harmless():
    chance, refused = random.Random(0), 0
    for _ in range(40):
        body = json.loads(FIXTURE.read_bytes())["session"]
        node = chance.choice(body["objects"] + body["items"])
        node[chance.randrange(len(node))] = chance.choice([None, -1, "x", [], {}, ["object", 10**6], ["list"]])
        try:
            kedi.load_session(sealed(body)).close()
        except kedi.SessionLoadError:
            refused += 1
    assert refused > 10


def test_loading_runs_no_code_from_the_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    code = f"open({str(mark := tmp_path / 'ran')!r}, 'w').close()"
    (tmp_path / "beside.py").write_text(code)
    function = ["function", ["top", 0], f"@{code}\ndef f(a={code}): ...\n{code}", "f", None, None, None]
    runs = ["function", ["top", 0], f"def f(*_):\n    {code}", "f", None, None, None, ["dict"], None]
    for written in (
        ["module", "beside"],
        ["named", "beside", "x"],
        ["check", code],
        ["type", "T", ["tuple", "a", ["check", ["generic", "list", code]], ["tuple"]]],
        ["type", code, ["tuple", "a", ["check", ["constant", "itself"]], ["tuple"]]],
        ["tool", [*function, ["dict", "a", code], None], "f"],
        ["model_type", "M", None, ["tuple", "a", code, ["dict"]]],
        ["model_type", "M", None, ["tuple", "a", None, ["dict", "default_factory", ["named", "os", "getcwd"]]]],
        ["instance", ["named", "builtins", "eval"], ["tuple"], "a", code],
        ["member", ["instance", ["model_type", "M", None], ["tuple"], "__members__", ["defaultdict", runs]], "a"],
        ["profile", ["instance", ["model_type", "M", None], ["tuple"], "located", runs], ["top", 0]],
        ["profile", ["enum", "E", "plain", None, ["dict", "located", runs]], ["top", 0]],
        ["profile", ["dataclass", "D", None, ["dict"], ["tuple", "located", None, ["dict", "default", runs]]], None],
    ):
        refusal(holding(written))
    kedi.load_session(holding([*function, ["dict"], None])).close()
    assert not mark.exists()
    kedi.load_session(holding(["module", "beside"]), trusted=True).close()
    assert mark.exists() and sys.modules.pop("beside")


RICH = """\
```
import dataclasses
@dataclasses.dataclass
class Boat:
    oars: int
    def fare(self):
        return rate
@kedi.query(env={"Boat": Boat})
def asked() -> Boat:
    '''kedi
    = `Boat(1)`
    '''
rate, boat, loop = 2, Boat(2), []
loop.append(loop)
cost = lambda: boat.oars * rate
```
~Port(name: str)
[port] = `Port("Wick")`
@price(of: Boat) -> int:
  = `of.oars * cost()`
> profile: clerk:
    > system: You work in <port>.
> history: enabled
[reply] << Remember the tide.
"""


def test_the_python_format_holds_classes_closures_and_history(provider, session, file):
    session.execute(RICH)
    assert "runs code from the file" in refusal(session.dump(file, "python"))
    with kedi.InteractiveSession.load(file, trusted=True) as loaded:
        loaded.execute("`rate = 5`\n> use: clerk\n[next] << And now?")
        assert value(loaded, "boat.fare(), asked.__wrapped__.__globals__['rate']") == (5, 5)
        assert value(loaded, "price(boat), loop[0] is loop, type(port) is Port") == (20, True, True)
    assert [request.prompts for request in provider.requests][1:] == [["Remember the tide.", "And now?"]]
    body = json.loads(file.read_bytes())["session"]
    body["versions"]["Python"] = "3.9"
    assert "pickled with Python 3.9" in refusal(sealed(body), trusted=True)


def test_the_python_format_refuses_open_resources(session, file):
    session.execute(
        f"```\nimport threading\nf, lock, more = open({__file__!r}), threading.Lock(), (x for x in [])\n```"
    )
    with pytest.raises(kedi.SessionDumpError) as caught:
        session.dump(file, "python")
    value(session, "f.close()")
    assert [one.subject for one in caught.value.obstacles] == ["f", "lock", "more"]


def test_live_artifacts_go_only_into_the_python_format(provider, session, file):
    provider.script = lambda request: "Done" if request.tool_results else UseTools(("tides", {}))
    session.execute("@tides() -> str:\n  = `'high ' * 100`\n> artifacts:\n    threshold: 100\n> approval: allow")
    session.execute("> use: tides\n[reply] << Look")
    with pytest.raises(kedi.SessionDumpError, match="the artifacts: some are still live"):
        session.dump(file)
    ref_id = re.search(r'"ref_id": ?"(.*?)"', provider.requests[-1].tool_results[0])[1]
    provider.script = lambda request: (request.tool_results or [UseTools(("read_artifact", {"ref_id": ref_id}))])[0]
    with kedi.load_session(session.dump(file, "python"), trusted=True) as loaded:
        assert "high high" in loaded.execute("[reply] << Read\n= <reply>")


@pytest.mark.parametrize(
    "body",
    [
        "def loud(self): ...",
        "@property\n    def loud(self): ...",
        "@pydantic.field_validator('a')\n    def check(cls, a): ...",
        "model_config = {'frozen': True}",
        "b: int = pydantic.Field(alias='c')",
        "b: int = pydantic.Field(default_factory=int)",
        "b: Annotated[int, pydantic.AfterValidator(abs)]",
    ],
)
def test_a_class_that_is_more_than_its_fields_is_not_kept_in_part(body, session, file):
    session.execute(f"```\nimport pydantic\nclass M(pydantic.BaseModel):\n    a: int\n    {body}\n```")
    with pytest.raises(kedi.SessionDumpError) as caught:
        session.dump(file)
    assert [one.subject for one in caught.value.obstacles] == ["M"]


GUARDED = """\
```
log = []
def cap(event):
    log.append("hook")
    return kedi.PreToolUseDecision.edit({"crates": 9})
def judge(request):
    log.append(request.arguments["crates"])
    return kedi.ApprovalDecision.allow()
```
@order(crates: int) -> str:
  = `log.append("ran") or "Ordered"`
> use: order
> approval: `judge`
> hooks:
    pre_tool_use: `cap`
@shop():
  [reply] << Order some.
  = <reply>
> hooks: disabled
> approval: deny
"""


@pytest.mark.parametrize("format", ["portable", "python"])
def test_a_procedure_keeps_its_own_hooks_and_approvals(format, provider, session, file):
    provider.script = lambda request: "Done" if request.tool_results else UseTools(("order", {"crates": 50}))
    session.execute(GUARDED)
    with kedi.load_session(session.dump(file, format), trusted=True) as loaded:
        assert value(loaded, "shop(), log") == ("Done", ["hook", 9, "ran"])
