"""Finds keys in what is about to be saved. A notebook also holds keys that no call has used yet."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kedi_lang.agents.state import AgentState
from kedi_lang.model.secrets import harmless, is_key, redact, remember_environment_secrets, without_credentials
from kedi_lang.saving.errors import CannotKeep

_PREFIXES = ("sk-", "sk_", "gsk_", "hf_", "xai-", "ghp_", "github_pat_", "AIza")
# One pattern for each, since a search for a literal start is many times as fast as one for alternatives.
_SHAPES = [
    *(rf"{start}(?<![A-Za-z0-9-]{start})[\w-]{{,40}}?(?=[a-z]{{,40}}[A-Z0-9])[A-Za-z0-9]{{20}}" for start in _PREFIXES),
    r"AKIA[A-Z0-9]{16}\b",
    r"PRIVATE KEY-----",
    r"""api_key["']?\s{,9}[:=]\s{,9}`?["']?(?=[\w-]{,99}\d)[\w-]{16}""",
]
_URL_WITH_PASSWORD = re.compile(r"[a-z][\w+.-]{,30}://[^/\s:@]*:[^/\s@]+@\S+")
_ASSIGNED = re.compile(r"""([\w-]{1,60})["']?\]? {,9}[:=] {,9}`?["']([^"'\n]{8,999})["']""")
_PLAIN_SETTING = re.compile(r"^ +(api_key): +([^\s`]+) *(?:#.*)?$", re.MULTILINE)
_HOLDS_A_KEY = "it holds a key"


class KeyWatch:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        remember_environment_secrets()
        # Not remembered for the process: a wrong guess would garble what is shown from then on.
        self._named = {value for name, value in namespace.items() if _is_named_key(name, value)}
        self.has_removed_any = False

    def removed_from(self, state: AgentState) -> AgentState:
        servers = tuple(replace(one, env=harmless(one.env), headers=harmless(one.headers)) for one in state.mcp_servers)
        bare = replace(state, settings=without_credentials(state.settings), mcp_servers=servers)
        self.has_removed_any |= bare != state
        return bare

    def check_text(self, text: str) -> None:
        is_known = redact(text) != text or any(key in text for key in self._named)
        if is_known or any(re.search(shape, text) for shape in _SHAPES):
            raise CannotKeep(_HOLDS_A_KEY)

    def check_source(self, text: str) -> None:
        """For a key that is written out in code or a directive which has not run yet."""
        self.check_pairs([*_ASSIGNED.findall(text), *_PLAIN_SETTING.findall(text)])

    def check_pairs(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        """For variables, and the items of a dict such as a request's headers."""
        if any(_is_named_key(name, value) for name, value in pairs):
            raise CannotKeep(_HOLDS_A_KEY)


def _is_named_key(name: object, value: object) -> bool:
    if type(value) is not str or type(name) is not str or len(value) < 8:
        return False
    if name.lower() in ("key", "token") and not re.fullmatch(r"(?=.*\d)\S{16,}", value):
        # These are usual names in a loop over words, and a wrong guess would leave out every table with that word.
        return False
    return is_key(name, value) or ("@" in value and bool(_URL_WITH_PASSWORD.fullmatch(value)))
