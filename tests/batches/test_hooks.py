"""A row of a batch runs once in each round, and its hooks hear of each call once."""

import itertools

import kedi
from tests.support.batch_jobs import ROUTES
from tests.support.programs import calling

PROGRAM = """@look(shelf: int):
  > tool:
    risk: read_only
  = shelf <shelf>
> use: look
@f(text):
  [a] << <text>
  [b] << <a>
  = <b>
= `f`"""


def test_hooks_hold_in_a_batch_and_run_once_for_each_call(provider, tmp_path):
    numbers, shelves = itertools.count(), [2]
    hooks = {
        "user_prompt_submit": lambda event: kedi.UserPromptSubmitDecision.edit(f"{event.content} {next(numbers)}"),
        "pre_tool_use": lambda event: shelves.append(2) or kedi.PreToolUseDecision.edit({"shelf": 2}),
    }
    provider.script = calling(("look", {"shelf": 1}))
    with kedi.interactive(hooks=hooks, cassette=tmp_path / "calls.jsonl") as session:
        assert session.execute(ROUTES["chat"] + PROGRAM).map(["a"], batch=True) == ["shelf 2"]
    prompts = [request.prompt for batch in provider.batches for request in batch.items.values()]
    assert (prompts, len(shelves)) == (["a 0", "a 0", "shelf 2 1", "shelf 2 1"], 3)
    assert (tmp_path / "calls.jsonl").read_text().count('"edit"') == 2


def test_a_capability_stays_loaded_from_round_to_round(provider, session):
    program = PROGRAM.replace("> use: look", "> capability: c:\n  > defer: true\n  > use: look\n> use: c")
    provider.script = calling(("load_capability", {"name": "c"}), ("look", {"shelf": 1}))
    assert session.execute(ROUTES["chat"] + program).map(["a"], batch=True)[0].endswith("shelf 1")
    assert ["look" in request.tools for batch in provider.batches[:3] for request in batch.items.values()] == [
        False,
        True,
        True,
    ]
