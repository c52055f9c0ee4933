"""What the kernel asks and tells: an answer counts only for its own question, and a hint works as it is typed."""

import re

import pytest

from tests.support.programs import calling

ERASE = "[erased] = `[]`\n@erase(name):\n  `erased.append(name)`\n  = gone\n> use: erase"


@pytest.fixture
def old_box(kernel, provider):
    """The request of a box that an interrupt left open. The call that follows is about something else."""
    provider.script = lambda asked: calling(("erase", {"name": asked.prompt}))(asked)
    kernel.kedi(ERASE)
    cell = kernel.kedi("[said] << draft", live=True, answers=[lambda _: kernel.manager.interrupt_kernel()])
    assert cell.reply["ename"] == "KeyboardInterrupt"
    return cell.sent("input_request")[0]


def prompts(cell):
    return [request["content"]["prompt"] for request in cell.sent("input_request")]


def test_an_answer_in_an_old_box_approves_nothing(kernel, old_box):
    cell = kernel.kedi("[said] << thesis", live=True, answers=[lambda _: kernel.reply_to(old_box, "y"), "n"])
    first, second = prompts(cell)
    assert second == f"That answer was to an earlier question, so it does not count. {first}"
    assert kernel.kedi("erased").text == "[]"

    kernel.kedi("[said] << notes", live=True, answers=["y"])
    assert kernel.kedi("erased").text == "['notes']"

    answers = [lambda _: kernel.reply_to(old_box, "y"), "sk-hold-1234567890"]
    kernel.run("%kedi key HOLD_PASS", live=True, answers=answers)
    assert kernel.python("import os\nlen(os.environ['HOLD_PASS'])").text == "18"


def test_a_front_end_that_names_no_request_must_repeat_the_questions_number(kernel, old_box):
    def with_number(request):
        kernel.reply_to(None, "y " + re.search(r"#\d+", request["content"]["prompt"])[0])

    unnamed = [lambda _, text=text: kernel.reply_to(None, text) for text in ("y", "y #0")]
    cell = kernel.kedi("[said] << thesis", live=True, answers=[*unnamed, with_number])
    assert len(prompts(cell)) == 3
    assert kernel.kedi("erased").text == "['thesis']"


def test_an_interrupt_ends_all_of_a_tables_questions(kernel, old_box):
    kernel.kedi("@tidy(name):\n  [said] << <name>\n  = <said>")
    cell = kernel.python("tidy.map(list('abcdef'))", live=True, answers=[lambda _: kernel.manager.interrupt_kernel()])
    assert (cell.reply["ename"], len(prompts(cell)), kernel.kedi("erased").text) == ("KeyboardInterrupt", 1, "[]")


def test_a_hint_to_the_latest_results_works_in_every_kind_of_cell(kernel):
    kernel.kedi("@half(n: int) -> int:\n  = `12 // n`")
    name = re.search(r"kedi\.\w+", kernel.python("half.map([4, 0])").error)[0]
    shown = [kernel.kedi(name), kernel.kedi(f"= `{name}`"), kernel.python(name)]
    assert [cell.text for cell in shown] == ["[3, None]"] * 3

    suite = "@eval: half:\n  > data: d:\n    = `[4]`\n  > metric: m(d):\n    = `0.25`\n  > at_least: 1"
    name = re.search(r"kedi\.\w+", kernel.kedi(suite).error)[0]
    assert [cell(f"{name}.score").text for cell in (kernel.kedi, kernel.python)] == ["0.25"] * 2


def test_python_typed_alone_is_refused_with_a_hint_that_shows_its_value(kernel, provider):
    kernel.python("age = 41")
    assert kernel.kedi(re.search("= `.*`", kernel.kedi("age + 1").error)[0]).text == "42"
    assert provider.requests == []


def test_a_type_is_described_by_its_fields_and_source(kernel):
    cell = kernel.kedi("~Person(\n  name,  # in full\n  age: int = `0`,\n)")
    expected = "Fields of Person:\n  name: str\n  age: int = 0\n\n"
    expected += f"Source ({cell.name}, line 2):\n~Person(\n  name,  # in full\n  age: int = `0`,\n)"
    kernel.python("ada = Person('Ada')")
    pages = [kernel.kedi("Person?"), kernel.python("Person??"), kernel.python("ada?")]
    texts = [page.reply["payload"][0]["data"]["text/plain"] for page in pages]
    assert texts == [expected, expected, f"Person(name='Ada', age=0)\n\n{expected}"]


def test_a_console_indents_below_a_header_with_a_comment(kernel):
    for heading in ("%%kedi\n", "")[: 1 + (kernel.name == "kedi")]:
        kernel.client.is_complete(f"{heading}@f(a):  # why\n  > if: `a`: # why")
        assert kernel.client.get_shell_msg(timeout=60)["content"] == {"status": "incomplete", "indent": "    "}
