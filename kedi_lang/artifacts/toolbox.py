"""The tools with which a model looks inside artifacts. Their docstrings are what it is told of them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, Literal

from kedi_lang.agents.tools import Tool, ToolOptions
from kedi_lang.artifacts import reading
from kedi_lang.artifacts.access import CODE_RESULT, Access
from kedi_lang.artifacts.passages import best_passages
from kedi_lang.model.artifact_errors import ArtifactInputError

_MOST_LISTED, _CONTEXT_CHARS = 100, 120


def tools_for(access: Access) -> list[Tool]:
    functions: list[Callable[..., Any]] = [search_artifacts, read_artifact]
    functions += [query_artifact] * access.policy["query_artifacts"]
    functions += [run_artifact_code] * (find_spec("pydantic_monty") is not None)
    return [replace(_declared(one), function=partial(one, access)) for one in (*functions, release_artifact)]


@cache
def _declared(function: Callable[..., Any]) -> Tool:
    without_access = partial(function, None)
    without_access.__doc__ = function.__doc__
    options = ToolOptions(risk="mutating" if function is release_artifact else "read_only")
    return replace(Tool.of(without_access, function.__name__), options=options)


def search_artifacts(access: Access, query: str | None = None, limit: int = 20) -> Any:
    """List the stored results, newest first. The query's words are matched on IDs and summaries, not on content."""
    reading.within("limit", limit, 1)
    words = re.findall(r"\w+", (query or "").lower())
    listed = map(access.described, reversed(access.visible()))
    found = [one for one in listed if all(word in _searched(one) for word in words)]
    return {"artifacts": found[: min(limit, _MOST_LISTED)]}


def _searched(metadata: dict[str, Any]) -> str:
    return " ".join(metadata[key] for key in ("ref_id", "logical_type", "media_type", "summary")).lower()


def read_artifact(
    access: Access,
    ref_id: str,
    max_chars: int = -1,
    offset: int = 0,
    offset_from: Literal["start", "end"] = "start",
    path: str | None = None,
    pattern: str | None = None,
    max_matches: int = 20,
) -> Any:
    """Read a part of a stored result. max_chars=-1 reads as much as is allowed; offset_from="end" reads the tail.

    path is a JSON Pointer such as /rows/0. pattern finds a literal text with its surroundings, and cannot be
    combined with offset, offset_from or path.
    """
    artifact, chars = access.read(ref_id), reading.clamped(max_chars, access.policy["read_max_chars"])
    about = {
        "media_type": artifact.media_type,
        "path": path,
        "requested_max_chars": max_chars,
        "applied_max_chars": chars,
    }
    if pattern:
        if offset or offset_from == "end" or path:
            raise ArtifactInputError("pattern cannot be combined with offset, offset_from or path")
        context_chars = min(_CONTEXT_CHARS, max(chars - len(pattern), 0) // 2)
        found, is_all = reading.matches(artifact.body, pattern, max_matches, context_chars)
        fitting = [
            one | {"content": one["content"][:chars]}
            for one in found[: chars // (len(pattern) + 2 * context_chars) or 1]
        ]
        returned = sum(len(one["content"]) for one in fitting)
        return {
            "matches": fitting,
            "complete": is_all and len(fitting) == len(found),
            "returned_chars": returned,
        } | about
    window = reading.window(artifact, chars, offset, offset_from, path)
    if window["complete"]:
        return window | about
    following = {"ref_id": ref_id, "max_chars": chars, "offset": window["next_offset"], "offset_from": offset_from}
    return window | about | {"continuation": following | ({"path": path} if path else {})}


def query_artifact(access: Access, ref_id: str, query: str, max_chars: int = -1, top_k: int = 3) -> Any:
    """Find the top_k passages of a stored result that best match some words. The query has no operators."""
    chars = reading.clamped(max_chars, access.policy["read_max_chars"])
    return {"matches": best_passages(access.read(ref_id), query, chars, top_k)}


def run_artifact_code(access: Access, code: str, artifact_refs: list[str]) -> Any:
    """Run Python in a sandbox to count, filter or join stored results, and get the value of its last expression.

    The code sees the references in artifact_refs through these functions, which are not async:
    get_artifact(ref_id): the whole value, up to 256 KB.
    iter_artifact(ref_id, chunk_chars=4000): the text, as a list of consecutive chunks.
    read_artifact(ref_id, offset=0, offset_from="start", max_chars=-1): a dict with content and next_offset.
    find_artifact(ref_id, pattern, max_matches=20, context_chars=120): a list of dicts with offset and content.
    artifact_metadata(ref_id): a dict.
    It can import json and re, and has 5 seconds. There are no files, network, generators, eval or exec.
    """
    from kedi_lang.artifacts.computing import MOST_REFERENCES, computed

    if len(set(artifact_refs)) > MOST_REFERENCES:
        raise ArtifactInputError(f"artifact_refs may list {MOST_REFERENCES} references at most")
    artifacts = {ref_id: access.read(ref_id) for ref_id in artifact_refs}
    result = computed(code, artifacts, with_times=not access.is_reproducible)
    is_sensitive = any(artifact.is_sensitive for artifact in artifacts.values())
    return access.shown(result, "run_artifact_code", CODE_RESULT, is_sensitive=is_sensitive)


def release_artifact(access: Access, ref_id: str) -> Any:
    """Free a stored result that is no longer needed. It cannot be read afterwards."""
    return {"ref_id": ref_id, "released": True, "already_released": not access.release(ref_id)}
