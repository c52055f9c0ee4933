"""The keys of `> codemode:` and `> artifacts:`."""

from __future__ import annotations

from kedi_lang.syntax.shapes import Key, ValueKind, ValueRule

_BOOLEAN = ValueRule(ValueKind.BOOLEAN)
_COUNT = ValueRule(ValueKind.INTEGER, minimum=1)
_SECONDS = ValueRule(ValueKind.NUMBER, minimum=0.001)

_CODEMODE = (
    Key("enabled", "Whether tools are used from code. true by default.", _BOOLEAN),
    Key("preload_tools", "Tools whose schemas the model gets at the start.", ValueRule(ValueKind.ONE_OR_LINES)),
    Key("default_search_limit", "How many names a search gives. 10 by default.", _COUNT),
    Key("max_search_limit", "The most names that a search may give. 50 by default.", _COUNT),
    Key("max_hydrated_tools", "The most tools that one call may fetch. 64 by default.", _COUNT),
    Key("max_code_chars", "The longest piece of code. 20000 by default.", _COUNT),
    Key("max_nested_calls", "The most tool calls in one piece of code. 64 by default.", _COUNT),
    Key("max_concurrent_calls", "The most tool calls at once. 8 by default.", _COUNT),
    Key("max_discovery_result_bytes", "The largest result of a search or a fetch. 256000 by default.", _COUNT),
    Key("max_tool_result_bytes", "The largest result that code gets from a tool. 256000 by default.", _COUNT),
    Key("max_print_bytes", "The most that one piece of code may print. 256000 by default.", _COUNT),
    Key("max_total_tool_result_bytes", "The most that one piece of code gets from tools. 1000000 by default.", _COUNT),
    Key("max_memory_bytes", "The sandbox's memory. 256 MiB by default.", _COUNT),
    Key("max_feed_seconds", "How long one piece of code may run, without its tools. 60 by default.", _SECONDS),
    Key("request_timeout", "Seconds of silence after which the sandbox is killed. 60 by default.", _SECONDS),
)
CODEMODE_KEYS = {key.name: key for key in _CODEMODE}

_SWITCH = ValueRule(choices=("enabled", "disabled"))
_ARTIFACTS = (
    Key("enabled", "Whether large tool results are stored. true by default.", _BOOLEAN),
    Key("threshold", "A result of this size or more is stored. 100kb by default."),
    Key("exclude_tools", "Tools whose results stay inline.", ValueRule(ValueKind.STRINGS)),
    Key("query_artifacts", "Whether the model also gets query_artifact. disabled by default.", _SWITCH),
    Key("store", "Where results are stored. memory by default.", ValueRule(choices=("memory", "file"))),
    Key("path", "The folder of the file store. .kedi/artifacts by default."),
    Key("ttl", "How long an artifact lasts from its creation. 1h by default."),
    Key("idle_ttl", "How long an artifact lasts from its last read. none by default."),
    Key("preview_chars", "The length of a reference's preview. 1200 by default.", _COUNT),
    Key("read_max_chars", "The most characters in one read. 4000 by default.", _COUNT),
    Key("session_quota", "The size of all live artifacts. 256mb by default."),
    Key("max_artifacts", "The number of live artifacts. 128 by default.", _COUNT),
    Key("cleanup_interval", "The longest that an expired artifact takes up room. 1m by default."),
)
ARTIFACTS_KEYS = {key.name: key for key in _ARTIFACTS}
