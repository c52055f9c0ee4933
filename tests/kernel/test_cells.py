"""Cells that call no model, through both doors."""

import pytest

from tests.support.kernels import Kernel

FENCE = "```"


def test_kedi_and_python_share_one_namespace(kernel):
    kernel.python("knots = 12")
    kernel.kedi("""
        ~Leg(port, miles: int)
        @hours(leg: Leg) -> float:
          = `leg.miles / knots`
        [leg] = `Leg("Oban", 36)`
    """)
    assert kernel.python("knots = 18\nhours(leg), isinstance(leg, Leg)").text == "(2.0, True)"


def test_python_drops_the_type_and_the_value_of_a_name(kernel):
    kernel.python("import weakref\nclass Big: pass")
    kernel.kedi("[n: int] = `1`\n[big] = `Big()`")
    kernel.python("n = 'one'\nwatch = weakref.ref(big)\ndel big")
    assert kernel.kedi("[n] := two\n= <n> `watch()`").text == "two None"


def test_a_result_is_kept_in_history_and_text_has_no_quotes(kernel):
    cell = kernel.kedi("= slack water;")
    assert cell.result == {"text/plain": "slack water;"}
    number = cell.reply["execution_count"]
    assert cell.outputs[0].execution_count == number
    assert kernel.python(f"_, Out[{number}], _i{number}").text == repr(("slack water;", "slack water;", cell.code))


def test_text_is_not_expanded_or_taken_for_a_pasted_prompt(kernel):
    kernel.python("x = 1")
    cell = kernel.kedi(f"[doc] = {FENCE}\nreturn '''\n>>> 1 + 1\n... 2\n'''\n{FENCE}\n= {{x}} $x<doc>")
    assert cell.text == "{x} $x\n>>> 1 + 1\n... 2\n"


def test_a_lone_name_shows_its_value_and_a_question_mark_its_help(kernel):
    kernel.kedi("[tide] = high\n@ebb(depth: int) -> int:\n  ###\n  Lowers the water.\n  ###\n  = `depth - 1`")
    heading = "%%kedi\n" * (kernel.name == "python3")
    assert kernel.run(f"{heading}tide").text == "high"
    assert kernel.kedi("# a comment\ntide").text == "high"
    assert kernel.kedi("###\ntide\n###").outputs == []
    (page,) = kernel.run(f"{heading}ebb?").reply["payload"]
    assert "Lowers the water." in page["data"]["text/plain"]
    assert "depth" in page["data"]["text/plain"]


def test_ipython_lines_run_in_order_with_kedi(kernel):
    cell = kernel.kedi("[word] = ebb\n!echo {word}\n> show: then\n%env TIDE=$word\n[word] = flood\n%env TIDE")
    assert cell.stream("stdout").split() == ["ebb", "then", "env:", "TIDE=ebb"]
    assert cell.text == "ebb"


def test_a_parse_error_runs_nothing_not_even_ipython_lines(kernel):
    cell = kernel.kedi("> show: ran\n!echo ran\n[x] =")
    assert f"{cell.name}, line 4" in cell.error
    assert cell.stream("stdout") == ""
    assert "can never run" in kernel.kedi("= done\n!echo late").error


def test_an_unknown_magic_fails_the_cell_at_its_line(kernel):
    cell = kernel.kedi("[a] = kept\n%nonesuch\n[a] = lost")
    assert f"{cell.name}, line 3" in cell.error
    assert "`%nonesuch` not found" in cell.error
    assert kernel.python("a").text == "'kept'"


def test_an_error_shows_only_the_users_frames_each_in_its_cell(kernel):
    helper = kernel.python("def share(n):\n    return 12 // n")
    procedure = kernel.kedi("@split(n: int) -> int:\n  = `share(n)`")
    inner = [
        f"  {procedure.name}, line 3, in split",
        "    = `share(n)`",
        "       ^^^^^^^^",
        f"  {helper.name}, line 3, in share",
        "    return 12 // n",
        "           ^^^^^^^",
        "ZeroDivisionError: integer division or modulo by zero",
    ]
    cell = kernel.kedi("[a] = 1\n= `split(0)`")
    assert cell.error.split("\n")[:-1] == [
        f"  {cell.name}, line 3, in <main>",
        "    = `split(0)`",
        "       ^^^^^^^^",
        *inner[:-1],
    ]
    assert cell.error.split("\n")[-1].startswith("ZeroDivisionError: ")
    assert "In[" not in cell.sent("error")[0]["content"]["evalue"]
    cell = kernel.python("a = 1\nb = split(0)")
    assert cell.error.split("\n")[:-1] == [
        f"  {cell.name}, line 3, in <module>",
        "    b = split(0)",
        "        ^^^^^^^^",
        *inner[:-1],
    ]


def test_a_typo_is_located_and_what_ran_before_it_stays(kernel):
    cell = kernel.kedi("[harbour] = Oban\n= <harbor>")
    assert cell.reply["ename"] == "KediNameError"
    assert f"{cell.name}, line 3" in cell.error
    assert "harbour" in cell.error.split("Hint")[1]
    assert kernel.kedi("= <harbour>").text == "Oban"


def test_an_empty_cell_is_no_error(kernel):
    assert [kernel.run(code).reply["status"] for code in ("%%kedi", "", " \n")] == ["ok"] * 3


def test_lines_above_a_magic_count(kernel):
    assert ", line 5" in kernel.run("\n\n%%kedi\n\n= <nothing>").error


def test_pythons_own_errors_stay_ipythons(kernel):
    cell = kernel.python("\n\nx = 1\n1 / 0")
    assert "Traceback (most recent call last)" in cell.error
    assert "----> 3 1 / 0" in cell.error


def test_runaway_recursion_is_a_short_error(kernel):
    cell = kernel.kedi("@again():\n  = <again()>\n= <again()>")
    assert "limit of 200" in cell.error
    assert cell.error.count("\n") < 30


def test_a_silent_request_shows_and_stores_nothing(kernel):
    before = kernel.kedi("= shown").reply["execution_count"]
    cell = kernel.kedi("[n] = `20`\n= hidden", silent=True, user_expressions={"next": "n + 1"})
    assert cell.outputs == []
    assert cell.reply["user_expressions"]["next"]["data"]["text/plain"] == "21"
    after = kernel.python("_")
    assert (after.text, after.reply["execution_count"]) == ("'shown'", before + 1)


def test_records_are_tables_and_their_text_is_escaped(kernel):
    kernel.kedi("~Leg(port, miles: int = `5`)")
    table = kernel.kedi("""= `[Leg("<img src=x>", 36), Leg("Mull")]`""").result
    assert table["text/plain"] == "port         miles\n<img src=x>  36\nMull         5"
    assert "&lt;img src=x&gt;" in table["text/html"]
    assert "<img" not in table["text/html"]
    assert kernel.kedi("= `Leg('Iona')`").text == "Leg    value\nport   Iona\nmiles  5"
    assert kernel.kedi("= `Leg`").text == "Leg    type  default\nport   str\nmiles  int   5"


def test_other_values_keep_their_own_display(kernel):
    kernel.python("from IPython.display import HTML")
    assert kernel.kedi("= `HTML('<b>bold</b>')`").result["text/html"] == "<b>bold</b>"
    assert kernel.kedi("= `None`").text == "None"


@pytest.mark.parametrize(
    "value", ["'é' * 200_000", "[Leg('<' * 90)] * 50_000", "Leg('&' * 200_000)", "HTML('x' * 200_000)"]
)
def test_a_display_is_cut_at_100_kb_and_the_value_is_not(kernel, value):
    kernel.python("from IPython.display import HTML")
    shown = kernel.kedi(f"~Leg(port)\n= `{value}`").result
    assert sum(len(form.encode()) for form in shown.values()) <= 100_000
    assert all("cut at 100 KB" in form for form in shown.values())
    assert kernel.python("repr(vars(_) if type(_) is HTML else _).count('') > 200_000").text == "True"


def test_control_characters_are_spelled_out(kernel):
    assert kernel.kedi(r"= `'\x1b[31mred\r\nline\ud800'`").text == "\\x1b[31mred\nline\\ud800"


def test_the_magic_binds_its_result_and_can_be_quiet(kernel):
    cell = kernel.kedi("> show: chatter\n= `6 * 7`", "-o answer --quiet")
    assert [output.output_type for output in cell.outputs] == ["execute_result"]
    assert kernel.python("answer").text == "42"
    assert "no = line" in kernel.kedi("[a] = b", "-o answer").stream("stderr")


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("%%kedi -o 1st\n= a", "needs a variable name"),
        ("%%kedi --adapter claude\n= a", "is a harness"),
        ("%%kedi --loud\n= a", "unrecognized arguments: --loud"),
        ("%%kedi --model 'a\n= a", "a quote is not closed"),
        ("%kedi useage", "Did you mean usage?"),
        ("%kedi cassette", "required: PATH"),
        ("%kedi cassette a --replay --refresh", "not allowed with"),
        ("%kedi cassette .", "is a folder"),
        ("%kedi trace last", "invalid int"),
    ],
)
def test_a_bad_magic_line_fails_the_cell(kernel, code, complaint):
    error = kernel.run(code).error
    assert complaint in error
    assert "Hint: " in error
    assert "kedi_kernel" not in error


def test_a_change_of_model_names_the_procedures_left_behind(kernel):
    assert kernel.kedi("> model: openai:first\n@mood(text):\n  >> <text> feels [mood].\n  = <mood>").outputs == []
    (note,) = kernel.kedi("> model: openai:second").displays
    assert note["text/plain"].startswith("mood still uses the model")


def test_status_shows_the_session_and_reset_forgets_it(kernel):
    kernel.kedi("> model: openai:first\n> budget:\n  request_limit: 7\n~Leg(port)\n@go(leg: Leg):\n  = off\n[n] = 1")
    kernel.run("%kedi cassette 'my calls.jsonl' --replay  # for CI")
    (status,) = kernel.run("%kedi").displays
    for fact in (
        "pydantic",
        "openai:first",
        "my calls.jsonl (replay)",
        "request_limit: 7",
        "~Leg",
        "@go(leg: Leg) -> str",
    ):
        assert fact in status["text/plain"]
    assert kernel.run("%kedi reset\n%kedi cassette off").outputs == []
    (status,) = kernel.run("%kedi").displays
    assert not any(fact in status["text/plain"] for fact in ("first", "calls.jsonl", "Leg", "request_limit"))
    assert kernel.python("n, 'go' in globals()").text == "('1', False)"


def test_a_key_is_asked_for_once_and_never_shown(kernel):
    assert kernel.run("%kedi key FERRY_PASS").outputs == []
    cell = kernel.run("%kedi key FERRY_PASS", live=True, answers=["sk-deck-1234567890"])
    assert cell.sent("input_request")[0]["content"]["password"]
    assert cell.outputs == []
    assert not kernel.run("%kedi key FERRY_PASS", live=True).sent("input_request")
    assert (
        kernel.kedi("`import os`\n= `os.environ['FERRY_PASS']` `len(os.environ['FERRY_PASS'])`").text == "[redacted] 18"
    )
    assert "such as OPENAI_API_KEY" in kernel.run("%kedi key 'OPENAI_API_KEY'").error
    assert "sk-hull" not in kernel.run("%kedi key OTHER=sk-hull-1234567890").error


def test_a_warning_from_any_thread_lands_in_its_cell(kernel):
    cell = kernel.python("""
        import logging, threading
        thread = threading.Thread(target=logging.getLogger("kedi").warning, args=["fog ahead"])
        thread.start(); thread.join()
    """)
    assert cell.stream("stderr") == "fog ahead\n"


def test_reloading_the_extension_keeps_the_session(kernel):
    kernel.kedi("> model: openai:first\n@twice(word):\n  = <word><word>")
    assert kernel.run("%reload_ext kedi").outputs == []
    assert kernel.kedi("= <twice(ha)>").text == "haha"
    assert "openai:first" in kernel.run("%kedi").displays[0]["text/plain"]


def test_time_and_capture_wrap_a_kedi_cell(kernel):
    heading = "%%kedi\n" * (kernel.name == "python3")
    timed = kernel.run(f"%%time\n{heading}= tide")
    assert (timed.text, "Wall time" in timed.stream("stdout")) == ("tide", True)
    assert kernel.run(f"%%capture kept\n{heading}> show: printed\n= result").outputs == []
    assert kernel.python("kept.stdout, kept.outputs[0].data").text == "('printed\\n', {'text/plain': 'result'})"


def test_a_python_cell_may_await(kernel):
    assert kernel.python("import asyncio\nawait asyncio.sleep(0, 'woke')").text == "'woke'"


def test_the_kernel_starts_beside_files_that_shadow_its_imports(tmp_path):
    for name in ("random", "zmq", "traitlets"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    (tmp_path / "charts.py").write_text("scale = 5")
    (tmp_path / ".env").write_text("PORT_OF_CALL=Oban")
    startup = tmp_path / ".ipythondir/profile_default/startup"
    startup.mkdir(parents=True)
    (startup / "first.ipy").write_text("import os")
    with Kernel("kedi", tmp_path, PYTHON_DOTENV_DISABLED="0") as kernel:
        assert kernel.kedi("`import charts`\n= `charts.scale` `os.environ['PORT_OF_CALL']`").text == "5 Oban"
        loaded = kernel.python(
            "import sys\n{'pydantic', 'pydantic_ai', 'openai', 'pandas', 'aiohttp'} & {*sys.modules}"
        )
        assert loaded.text == "set()"


def test_a_pasted_cell_may_be_indented_as_a_whole_and_have_windows_line_ends(kernel):
    heading = "%%kedi\r\n" if kernel.name == "python3" else ""
    assert kernel.run(f"{heading}    @grüße(x):\r\n    \t= Hallo <x>\r\n    = <grüße(Zoë)>").text == "Hallo Zoë"


def test_the_cycle_collector_runs_after_the_start_and_sees_what_the_start_made(kernel):
    cell = kernel.python("import gc\ngc.isenabled(), any(found is get_ipython() for found in gc.get_objects())")
    assert cell.result == {"text/plain": "(True, True)"}


def test_printed_text_comes_before_the_result(kernel):
    cell = kernel.kedi("`import sys; print('out', end=''); print('err', end='', file=sys.stderr)`\n= result")
    assert [output.get("text", output.output_type) for output in cell.outputs] == ["out", "err", "execute_result"]
