"""The rules of single directives that the table cannot express. They run once the table's checks have passed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PureWindowsPath

from kedi_lang.model.endpoints import endpoint_problem
from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.syntax.directive_keys import AUTH_SECRETS
from kedi_lang.syntax.faults import brief
from kedi_lang.syntax.nodes import Directive, Entry, Plain, Python
from kedi_lang.syntax.task_checks import workflow_faults

_PACKAGE_NAME = re.compile(r"[a-z][a-z0-9_]*")
_PYTHON_RANGE = re.compile(r"python@(\d{1,3})\.(\d{1,3})(?:-(\d{1,3})\.(\d{1,3}))?")


def key_span(entry: Entry) -> Span:
    line, column, *_ = entry.span
    return Span(line, column, line, column + len(entry.key))


def header_span(directive: Directive) -> Span:
    """The `>` of a directive, which a caret can point at however many lines the directive has."""
    line, column, end_line, _ = directive.span
    return directive.span if line == end_line else Span(line, column, line, column + 1)


def listed_values(directive: Directive) -> list[Plain | Python]:
    return [value for value in (directive.value, *(entry.value for entry in directive.entries)) if value]


def _by_key(owner: Directive | Entry) -> dict[str, Entry]:
    return {entry.key: entry for entry in owner.entries}


def _plain(entry: Entry | None) -> Plain | None:
    return entry.value if entry and isinstance(entry.value, Plain) else None


def _model(directive: Directive) -> Iterator[Diagnostic]:
    value = directive.value
    if not isinstance(value, Plain):
        return
    if value.text[0] in "\"'\u2018\u201c":
        yield Diagnostic(value.span, "a model's name takes no quotes", "Write it as in > model: provider:name")
    elif value.text == "None":
        yield Diagnostic(value.span, "None is not a model's name", "Write `None` in backticks to clear the model.")


def _fallback(directive: Directive) -> Iterator[Diagnostic]:
    for value in listed_values(directive):
        if not isinstance(value, Plain):
            continue
        if value.text.lower() in ("none", "[]"):
            yield Diagnostic(
                value.span, f"{value.text} is not a model's name", "Write `[]` in backticks for no fallback."
            )
        elif re.search(r"""^["'\u2018\u201c\[]|^-\s|,(\s|$|[\w-]+:)""", value.text):
            hint = "Put each model on an indented line of its own, without quotes, commas or dashes."
            yield Diagnostic(value.span, f"{brief(value.text)} is not one model's name", hint)


def _history(directive: Directive) -> Iterator[Diagnostic]:
    entries = _by_key(directive)
    for name in ("processor", "processor_condition"):
        if value := _plain(entries.get(name)):
            hint = "Put the function's name in backticks. `None` clears an outer one."
            yield Diagnostic(value.span, f"{name} must be a function, not the text {brief(value.text)}", hint)
    threshold, mode = _plain(entries.get("compaction_threshold")), _plain(entries.get("compaction_mode"))
    if threshold and mode and mode.text == "disabled":
        yield Diagnostic(threshold.span, "compaction_threshold is set, but compaction is off", "Remove one of the two.")


def _tool(directive: Directive) -> Iterator[Diagnostic]:
    classes = _by_key(directive).get("retry_on")
    for item in classes.entries if classes else ():
        if not all(part.isidentifier() for part in item.key.split(".")):
            message = f"{brief(item.key)} is not the name of an exception class"
            yield Diagnostic(item.span, message, "List one class a line, without commas or dashes.")


def _hooks(directive: Directive) -> Iterator[Diagnostic]:
    for value in filter(None, map(_plain, directive.entries)):
        yield Diagnostic(value.span, "a hook is a Python value, not text", f"Write `{brief(value.text)}` in backticks.")


def _mcp(directive: Directive) -> Iterator[Diagnostic]:
    entries, span = _by_key(directive), header_span(directive)
    if "transport" not in entries and "command" not in entries:
        hint = "Give a command to start the server, or transport: http and a url."
        yield Diagnostic(span, "> mcp: needs the key command or transport", hint)
    elif transport := _plain(entries.get("transport")):
        needed = "command" if transport.text == "stdio" else "url"
        if needed not in entries:
            message = f"an MCP server on {transport.text} needs the key {needed}"
            yield Diagnostic(transport.span, message, f"Add a line {needed}: ... to this block.")


def _agent(directive: Directive) -> Iterator[Diagnostic]:
    entries = _by_key(directive)
    if (endpoint := _plain(entries.get("endpoint"))) and (problem := endpoint_problem(endpoint.text)):
        hint = "Give the agent's base URL, as in https://agent.example.org. Credentials go below auth:"
        yield Diagnostic(endpoint.span, f"an a2a endpoint {problem}", hint)
    if auth := entries.get("auth"):
        yield from _auth(auth)


def _auth(auth: Entry) -> Iterator[Diagnostic]:
    entries = _by_key(auth)
    scheme = _plain(entries["scheme"])
    secret = AUTH_SECRETS[scheme.text] if scheme else "credential"
    hint = f"Give either {secret}_env or {secret}_file."
    sources = [entry for entry in auth.entries if entry.key.endswith(("_env", "_file"))]
    if len(sources) != 1:
        yield Diagnostic(
            key_span(sources[1] if sources else auth), "auth needs exactly one source for its secret", hint
        )
    elif scheme and not sources[0].key.startswith((secret, "credential")):
        yield Diagnostic(key_span(sources[0]), f"{sources[0].key} does not fit the {scheme.text} scheme", hint)
    if scheme and scheme.text == "basic" and "username" not in entries:
        yield Diagnostic(scheme.span, "the basic scheme needs the key username", "Add a line username: ... below it.")


def _package(directive: Directive) -> Iterator[Diagnostic]:
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.version import Version

    entries, name = _by_key(directive), directive.value
    if isinstance(name, Plain) and not _PACKAGE_NAME.fullmatch(name.text):
        hint = "Use lower-case letters, digits and _, starting with a letter."
        yield Diagnostic(name.span, f"{brief(name.text)} is not a valid package name", hint)
    if source := _plain(entries.get("source")):
        # Windows paths know both separators, and drives.
        path = PureWindowsPath(source.text)
        if path.anchor or ".." in path.parts:
            hint = "Give a relative path without .., as in source: src"
            yield Diagnostic(source.span, "source must be a folder inside the package", hint)
    if version := _plain(entries.get("version")):
        try:
            Version(version.text)
        except ValueError:
            yield Diagnostic(version.span, f"{brief(version.text)} is not a PEP 440 version", "Write it like 1.2.0.")
    if (python := _plain(entries.get("python"))) and not _is_python_range(python.text):
        hint = "Write python@3.12, or a rising range such as python@3.11-3.13."
        yield Diagnostic(python.span, f"{brief(python.text)} is not a Python version or range", hint)
    for item in entries["python_dependencies"].entries if "python_dependencies" in entries else ():
        try:
            Requirement(item.key)
        except (InvalidRequirement, RecursionError):
            hint = "List one requirement a line, without a dash, as in pandas>=2."
            yield Diagnostic(item.span, f"{brief(item.key)} is not a PEP 508 requirement", hint)


def _is_python_range(text: str) -> bool:
    found = _PYTHON_RANGE.fullmatch(text)
    return found is not None and (not found[3] or (int(found[1]), int(found[2])) <= (int(found[3]), int(found[4])))


OWN_RULES: Mapping[str, Callable[[Directive], Iterator[Diagnostic]]] = {
    "model": _model,
    "fallback": _fallback,
    "history": _history,
    "tool": _tool,
    "hooks": _hooks,
    "mcp": _mcp,
    "agent": _agent,
    "package": _package,
    "workflow": workflow_faults,
}
