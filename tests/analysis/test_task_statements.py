"""Task groups, messages and workflows, as the editor and the dataflow analysis see them."""

import pytest
from pygments.token import Keyword

from kedi_lang.analysis.dataflow import flow_of
from kedi_lang.analysis.library import Library
from kedi_lang.analysis.occurrences import occurrences
from kedi_lang.model.source import Source
from kedi_lang.syntax.highlight import KediLexer
from kedi_lang.syntax.interactive import completeness
from kedi_lang.syntax.parser import parse_or_raise
from tests.analysis.test_assistant import offered

TASK = "> task [job]: pilot:\n  >> Go\n"
GROUP = """\
> task_group:
  > await [first]: job
  > process:
    @helper():
      = <outer>
    [own] = <first> <helper()>
    [total] := <own>
  > await: other
  > process:
    > interrupt: job:
      >> Stop at <own>.
"""
WORKFLOW = "> profile: p:\n  > workflow:\n    "


def test_a_group_reads_what_its_arms_do_not_bind_and_writes_nothing():
    flow = flow_of(statement for _, statement in parse_or_raise(Source(GROUP)).statements())
    assert (flow.reads, flow.writes) == (("job", "outer", "total", "other", "own"), ())
    assert flow.asks_a_model and not flow.is_straight


def test_each_mention_leads_to_its_declaration():
    source = Source(TASK + GROUP + "= <first> <helper()>")
    found = occurrences(parse_or_raise(source), Library(None).outline(source))
    lines = [(one.name, one.symbol and one.symbol.declaration.span.line) for one in found if not one.is_declaration]
    wanted = [
        ("job", 1),
        ("first", 4),
        ("helper", 6),
        ("own", 8),
        ("job", 1),
        ("own", None),
        ("first", None),
        ("helper", None),
    ]
    assert [one for one in lines if one[0] in ("job", "first", "helper", "own")] == wanted


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (TASK + "> send: ¦", ["job"]),
        (TASK + "> task_group:\n  > ¦", ["await ", "process:"]),
        (TASK + "> task_group:\n  > await: ¦", ["job"]),
        (TASK + "> task_group:\n  > await [found]: job\n  > process:\n    > show: <fou¦", ["found"]),
        (TASK + "> task_group:\n  > await: job\n  > process:\n    > sho¦", ["show: "]),
        (WORKFLOW + "¦", ["> mode: ", "> tools: "]),
        (WORKFLOW + "> mo¦", ["mode: "]),
        (WORKFLOW + "> mode: dy¦", ["dynamic"]),
    ],
)
def test_completion(text, names):
    assert offered(text) == names


def test_the_new_directives_are_keywords_and_open_bodies():
    coloured = KediLexer().get_tokens(GROUP + WORKFLOW + "> mode: blocking\n")
    assert {"> task_group", "> process", "> interrupt", "> mode"} <= {
        text for kind, text in coloured if kind is Keyword
    }
    assert completeness("> task_group:\n  > await: job\n  > process:") == ("incomplete", "    ")
