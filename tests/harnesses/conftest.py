import os
from unittest import mock

import pytest

from tests.support.fake_agent_apis import FakeAgentApis
from tests.support.harnesses import descendants, eventually, sealed_environment


@pytest.fixture
def api(tmp_path, tmp_path_factory, monkeypatch):
    """The fake model behind Claude Code and Codex, in an emptied environment. No process may outlive the test."""
    from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

    # Without a bundled binary the SDK would look for an installed client.
    monkeypatch.setattr(SubprocessCLITransport, "_find_cli", _only_bundled)
    monkeypatch.chdir(tmp_path)
    before = descendants()
    with FakeAgentApis() as fake:
        fake.variables = sealed_environment(tmp_path_factory.mktemp("home"), fake.url)
        with mock.patch.dict(os.environ, fake.variables, clear=True):
            yield fake
            eventually(lambda: descendants() <= before)


def _only_bundled(transport):
    path = transport._find_bundled_cli()
    assert path, "this build of claude-agent-sdk bundles no binary"
    return path
