"""An answer counts only for the question that it was shown with."""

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
