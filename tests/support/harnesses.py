"""Keeps agent processes away from everything but the test's own fakes, and finds the ones that are left."""

import os
import sys
import time
from pathlib import Path

import psutil

from tests.support.fake_provider import KEY

ACP_COMMAND = [sys.executable, str(Path(__file__).with_name("acp_agent.py"))]
ACP = f"> agent: acp:\n    command: `{ACP_COMMAND!r}`\n"

_CODEX_CONFIG = """
model = "fake"
model_provider = "loopback"
web_search = "disabled"
check_for_update_on_startup = false
cli_auth_credentials_store = "ephemeral"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
apps = false
plugins = false
shell_snapshot = false

[model_providers.loopback]
name = "loopback"
base_url = "{url}"
env_key = "LOOPBACK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


def sealed_environment(home, url):
    """Every variable that an agent gets. The fake is the proxy too, and refuses to be one."""
    (home / ".codex").mkdir(parents=True)
    (home / ".codex" / "config.toml").write_text(_CODEX_CONFIG.format(url=url))
    origin = url.removesuffix("/v1")
    return {
        "PATH": "/usr/bin:/bin",
        "SHELL": "/bin/bash",
        "HOME": str(home),
        "TMPDIR": str(home),
        "KEDI_HOME": str(home / ".kedi"),
        "PYTHON_DOTENV_DISABLED": "1",
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), origin),
        "PYTHONPATH": os.environ["PYTHONPATH"],
        "NO_PROXY": "127.0.0.1",
        "CODEX_HOME": str(home / ".codex"),
        "LOOPBACK_API_KEY": KEY,
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def living(processes):
    """Zombies have ended; a container may have nobody to collect them."""

    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


def descendants(pid=None):
    return set(living(psutil.Process(pid).children(recursive=True)))
