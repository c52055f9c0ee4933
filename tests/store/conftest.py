import itertools

import pytest

from kedi_lang.system.home import kedi_home
from tests.support.jobs import SAY, cell


@pytest.fixture
def provider(provider):
    """Each answer differs from all others, so that a result shows which paid call it came from."""
    numbers = itertools.count()
    provider.script = lambda request: f"{request.prompts[0]} #{next(numbers)}"
    return provider


@pytest.fixture
def say(session, provider):
    return session.execute(SAY)


@pytest.fixture
def mapped(say):
    """`say.map` in a cell of its own."""
    return cell(say.map)


@pytest.fixture
def store():
    return kedi_home() / "answers.db"
