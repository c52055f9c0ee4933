"""The keys of the directives that take `key: value` lines."""

from __future__ import annotations

from collections.abc import Mapping

from kedi_lang.model.backends import BACKENDS, RETRIES_SETTING, SETTING_NAMES, THRESHOLD_SETTINGS
from kedi_lang.model.size_limits import SMALLEST_CONTEXT
from kedi_lang.model.workflows import CONTROL_TOOLS, MODES
from kedi_lang.syntax.shapes import Key, ValueKind, ValueRule

_BOOLEAN = ValueRule(ValueKind.BOOLEAN)
_STRINGS = ValueRule(ValueKind.STRINGS)
_STRING_MAP = ValueRule(ValueKind.STRING_MAP)
_LINES = ValueRule(ValueKind.LINES)
_LITERAL_TEXT = ValueRule(literal_only=True)
_SECONDS = ValueRule(ValueKind.NUMBER, minimum=0.001)
_LIMIT = ValueRule(ValueKind.INTEGER, minimum=0, literal_only=True)


def _keys(*keys: Key) -> Mapping[str, Key]:
    return {key.name: key for key in keys}


def _setting(name: str) -> Key:
    if name == RETRIES_SETTING:
        about = "Extra attempts at a request after a rate limit, a server error or a lost connection."
        return Key(name, about, ValueRule(ValueKind.INTEGER, minimum=0))
    if name == "tool_reason":
        about = "Lets the model say why it calls a tool that may need approval."
        return Key(name, about, ValueRule(choices=("enabled", "disabled")))
    if name in THRESHOLD_SETTINGS:
        about = "A bool capture or a claim is true only if the model's probability for that is above this."
        return Key(name, about, ValueRule(ValueKind.NUMBER, minimum=0, maximum=1))
    if name == "media_limit":
        return Key(name, "The largest media value to send, in bytes or as 300KB or 2MB.", ValueRule(ValueKind.ANY))
    if name == "context_limit":
        about = "The model's window in tokens. A request that might not fit fails unsent."
        return Key(name, about, ValueRule(ValueKind.INTEGER, minimum=SMALLEST_CONTEXT))
    takers = ", ".join(backend for backend, facts in BACKENDS.items() if name in facts.settings)
    return Key(name, f"A setting of {takers}.", ValueRule(ValueKind.ANY))


SETTINGS_KEYS = _keys(*map(_setting, sorted(SETTING_NAMES)))

TOOL_KEYS = _keys(
    Key("name", "The name that the model sees. The procedure's by default."),
    Key("description", "The description that the model sees. The docstring by default."),
    Key("risk", "What a call can do. mutating by default.", ValueRule(choices=("read_only", "mutating", "sensitive"))),
    Key("retries", "Extra attempts after the body fails.", ValueRule(ValueKind.INTEGER, minimum=0)),
    Key("retry_on", "The exception classes worth another attempt.", _LINES),
)

HOOK_KEYS = _keys(
    Key("user_prompt_submit", "Sees each prompt before it is sent, and may edit or deny it."),
    Key("pre_tool_use", "Sees each tool call before its approval, and may edit or deny it."),
    Key("post_tool_use", "Sees the result of each tool call."),
    Key("post_tool_use_failure", "Is told when a tool's body raises."),
    Key("post_tool_result_failure", "Is told when a tool has run, but its result does not reach the model."),
)

MCP_KEYS = _keys(
    Key("name", "A name for the server."),
    Key("transport", "How to reach the server.", ValueRule(choices=("stdio", "http", "streamable-http", "sse"))),
    Key("command", "The program to start, for stdio."),
    Key("args", "The program's arguments.", _STRINGS),
    Key("env", "Variables for the program.", _STRING_MAP),
    Key("cwd", "The program's working directory."),
    Key("url", "The server's address, for http and sse."),
    Key("headers", "Headers for each request.", _STRING_MAP),
)

SKILLS_KEYS = _keys(
    Key("enabled", "Whether the model may use skills.", _BOOLEAN, required=True),
    Key("cwd", "The folder that holds .agents/skills. The program's by default."),
    Key("max_skills", "How many skills to offer. 20 by default.", ValueRule(ValueKind.INTEGER, minimum=1, maximum=100)),
    Key("include_registry", "Whether to look at installed skills. true by default.", _BOOLEAN),
    Key("include_all", "Whether to read every root, not only the first with a skill.", _BOOLEAN),
    Key("exclude_paths", "Folders to leave out.", _STRINGS),
)

HISTORY_KEYS = _keys(
    Key("enabled", "Whether calls carry the earlier turns.", _BOOLEAN, required=True),
    Key("compaction_mode", "native lets the provider compact them.", ValueRule(choices=("native", "disabled"))),
    Key("compaction_threshold", "The input tokens at which it does.", ValueRule(ValueKind.INTEGER, minimum=1)),
    Key("processor", "A function in backticks that edits them before each request."),
    Key("processor_condition", "A function in backticks that says whether the processor is to run."),
)

BUDGET_KEYS = _keys(
    Key("request_limit", "The most generations, tool turns and repairs included.", _LIMIT),
    Key("tool_attempt_limit", "The most runs of tool bodies, retries included.", _LIMIT),
    Key("token_limit", "The most tokens, checked before each call.", _LIMIT),
    Key("cost_limit", "The most US dollars.", ValueRule(ValueKind.NUMBER, minimum=0, literal_only=True)),
)

_TOOLS = ValueRule(ValueKind.ONE_OR_LINES, ("all", *CONTROL_TOOLS), literal_only=True)
WORKFLOW_KEYS = _keys(
    Key("> mode", "delegate by default.", ValueRule(choices=MODES, literal_only=True)),
    Key("> tools", "The model's control tools. all by default.", _TOOLS),
)
"""These are written like directives."""

AUTH_SECRETS = {"basic": "password", "bearer": "token", "api_key": "api_key"}
"""What each A2A scheme calls its secret. `credential` fits every scheme."""

_AUTH_KEYS = _keys(
    Key("scheme", "How to sign in.", ValueRule(choices=tuple(AUTH_SECRETS)), required=True),
    Key("username", "The user, for basic."),
    Key("header", "The header that carries an API key. X-API-Key by default."),
    *(
        Key(f"{secret}_{suffix}", f"The {holder} that holds the {secret.replace('_', ' ')}.")
        for secret in (*AUTH_SECRETS.values(), "credential")
        for suffix, holder in (("env", "environment variable"), ("file", "file"))
    ),
)

CONNECTION_KEYS: Mapping[str, Mapping[str, Key]] = {
    "acp": _keys(Key("command", "The agent to start, as one string or a list.", required=True)),
    "a2a": _keys(
        Key("endpoint", "The base URL of the remote agent.", required=True),
        Key("auth", "Where to find the credential.", ValueRule(ValueKind.ENTRIES), keys=_AUTH_KEYS),
        Key("request_timeout", "Seconds to wait for one request. 30 by default.", _SECONDS),
        Key("task_timeout", "Seconds to wait for a whole task. 3600 by default.", _SECONDS),
        Key("poll_interval", "Seconds between polls. 0.5 by default.", _SECONDS),
    ),
}
"""The keys below `> agent: NAME:`, for the harnesses that take any."""

PACKAGE_KEYS = _keys(
    Key("source", "The folder inside the package that holds main.kedi.", _LITERAL_TEXT, required=True),
    Key("version", "The package's version, as PEP 440 spells it.", _LITERAL_TEXT),
    Key("python", "The Python versions it runs on: python@3.12 or python@3.11-3.13.", _LITERAL_TEXT),
    Key("author", "Who wrote it.", _LITERAL_TEXT),
    Key("contact", "How to reach the author.", _LITERAL_TEXT),
    Key("license", "Its licence.", _LITERAL_TEXT),
    Key("python_dependencies", "The Python packages it needs, as PEP 508 spells them.", _LINES),
)
