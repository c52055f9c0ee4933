"""What rows ask and report reaches their cell, whether they run in fibers or on threads."""

import pytest

from tests.support.fake_provider import HttpError, UseTools

pytestmark = pytest.mark.parametrize("row_type", ["str", "Any"], ids=["fibers", "threads"])


def test_each_rows_tool_is_approved_in_the_input_box(kernel, provider, row_type):
    def ordering(asked):
        return {"receipt": asked.tool_results[0]} if asked.tool_results else UseTools(("order", {"part": "hinge"}))

    provider.script = ordering
    tool = "@order(part):\n  = Ordered <part>\n> use: order\n"
    kernel.kedi(f"{tool}@restock(shelf: {row_type}):\n  >> Filling <shelf> gave [receipt].\n  = <receipt>")
    cell = kernel.python("first, second = restock.map(['a', 'b'], concurrency=1)", live=True, answers=["y", "n"])
    assert len(cell.sent("input_request")) == 2
    assert kernel.python("first, 'denied' in second").result == {"text/plain": "('Ordered hinge', True)"}


def test_a_rows_second_failure_is_a_warning_under_the_cell(kernel, provider, row_type):
    def refusing(asked):
        raise HttpError(400, f"refused {asked.prompt.split()[0]}")

    provider.script = refusing
    kernel.kedi(f"@judge(text: {row_type}):\n  >> Early <text> is [mood].\n  >> Late <text> is [tone].\n  = <mood>")
    cell = kernel.python("judge.map(['a'])")
    assert "refused Early" in cell.error
    assert "refused Late" in cell.stream("stderr")
