"""A procedure whose right results are known, for each way to a batch API."""

import os
import re
import sqlite3
from contextlib import closing

OPENAI = "> adapter: direct\n> model: openai-chat:gpt-4o-mini\n"
CLAUDE = "> model: anthropic:claude-haiku-4-5\n"
MAKERS = {"openai": OPENAI, "anthropic": CLAUDE}
ROUTES = {**MAKERS, "chat": "> model: openai-chat:gpt-4o-mini\n", "responses": "> model: openai:gpt-4o-mini\n"}
DOUBLE = "@double(n: int) -> int:\n  >> Twice <n> is [twice: int].\n  = `twice`\n"
WITH_TOOL = """@look(n: int) -> int:
  = `note(n)`
@f(n: int) -> int:
  > use: look
  >> Look at <n> twice: [twice: int].
  = `twice`
= `f`"""


def number_in(request):
    return int(re.search(r"\d+", request.prompts[0])[0])


def doubling(request):
    return dict.fromkeys(request.schema["properties"], 2 * number_in(request))


def double_in(session, route=OPENAI):
    return session.execute(f"{route}{DOUBLE}= `double`")


def doubled(rows):
    return [2 * n for n in rows]


def noted_batches(home=None):
    """The provider's id of each batch that the store knows."""
    with closing(sqlite3.connect(os.path.join(home or os.environ["KEDI_HOME"], "answers.db"))) as store:
        return [name for (name,) in store.execute("SELECT provider_id FROM batches")]
