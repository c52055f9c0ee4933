import pytest

from kedi.errors import KediExecutionError

TEAM = (
    "> model: openai-chat:gpt-4o-mini\n> profile: scout:\n  > system: Scout.\n> profile: lead:\n  > subagent: scout\n"
)
TASKS = """@f(n: int) -> int:
  > use: lead
  > task [a]: scout:
    >> Twice <n> is [x: int].
  > task [b]: scout:
    >> Two times <n> is [x: int].
"""


def test_the_tasks_of_a_group_share_a_round(provider, session):
    group = "  > task_group:\n    > await: a\n    > await: b\n  > await [r]: b\n  = `r.output.x`\n= `f`"
    assert session.execute(TEAM + TASKS + group).map([1, 5], batch=True) == [2, 10]
    assert provider.sizes == [4]


def test_a_message_is_refused(provider, session):
    f = session.execute(TEAM + TASKS + "  > send: a:\n    >> Be quick.\n  = `0`\n= `f`")
    with pytest.raises(KediExecutionError, match="cannot be used with messages"):
        f.map([1], batch=True)
