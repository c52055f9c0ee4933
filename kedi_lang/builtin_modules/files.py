"""File tools that stay under the working directory."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from kedi_lang.agents.approvals import names_secret_file
from kedi_lang.agents.tools import Function, ToolOptions, mark_as_tool
from kedi_lang.model.limits import MAX_PROMPT_BYTES
from kedi_lang.model.question import Risk


def _tool(risk: Risk) -> Callable[[Function], Function]:
    return partial(mark_as_tool, options=ToolOptions(risk=risk, guards_secret_files=True))


def _inside(path: str) -> Path:
    resolved = Path(path).resolve()
    if os.environ.get("KEDI_WORKSPACE_POLICY") != "none" and not resolved.is_relative_to(Path.cwd().resolve()):
        raise PermissionError(f"{path} is outside the working directory")
    # Approval goes by the name that was given, so a link must not lead to a secret under a harmless one.
    if names_secret_file(resolved.name) and not names_secret_file(path):
        raise PermissionError(f"{path} is a link to a file of secrets")
    return resolved


def _read(path: str, secret_files: bool) -> str:
    file = _inside(path)
    if names_secret_file(file.name) and not secret_files:
        raise PermissionError(f"{path} may hold secrets; reading it needs secret_files=True")
    if file.exists() and (not file.is_file() or file.stat().st_size > MAX_PROMPT_BYTES):
        raise ValueError(f"{path} is not a file of at most {MAX_PROMPT_BYTES // 1_000_000} MB")
    return file.read_bytes().decode("utf-8")


@_tool("read_only")
def read_text_file(path: str, secret_files: bool = False) -> str:
    """Read a UTF-8 file. A .env file needs secret_files=True."""
    return _read(path, secret_files).removeprefix("\ufeff")


@_tool("mutating")
def write_text_file(path: str, content: str) -> str:
    """Create or replace a UTF-8 file, with any missing folders."""
    file = _inside(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode())
    return f"Wrote {path}"


@_tool("mutating")
def apply_patch(path: str, old_text: str, new_text: str) -> str:
    """Replace old_text, which must occur exactly once in the file, with new_text."""
    content = _read(path, secret_files=False)
    if content.count("\n") == content.count("\r\n") > 0:
        # A model writes line ends as \n, whatever the file has.
        old_text, new_text = (re.sub(r"\r?\n", "\r\n", text) for text in (old_text, new_text))
    if (count := content.count(old_text)) != 1:
        raise ValueError(f"old_text occurs {count} times in {path}, not once")
    _inside(path).write_bytes(content.replace(old_text, new_text).encode())
    return f"Patched {path}"


@_tool("read_only")
def path_exists(path: str) -> bool:
    """Tell whether a file or folder exists."""
    return _inside(path).exists()


@_tool("read_only")
def list_directory(path: str = ".") -> list[str]:
    """List the names in a folder, sorted."""
    return sorted(os.listdir(_inside(path)))


@_tool("mutating")
def create_directory(path: str) -> str:
    """Create a folder, with any missing parents."""
    _inside(path).mkdir(parents=True, exist_ok=True)
    return f"Created {path}"


@_tool("mutating")
def remove_file(path: str) -> str:
    """Delete a file. Of a link, only the link is deleted."""
    _inside(path)
    (_inside(os.path.dirname(path) or ".") / os.path.basename(path)).unlink()
    return f"Removed {path}"


@_tool("mutating")
def remove_directory(path: str, recursive: bool = False) -> str:
    """Delete a folder, which must be empty unless recursive is true."""
    folder = _inside(path)
    if Path.cwd().resolve().is_relative_to(folder) or Path(path).is_symlink():
        raise PermissionError(f"{path} is the working directory, holds it or is a link")
    (shutil.rmtree if recursive else os.rmdir)(folder)
    return f"Removed {path}"


@_tool("read_only")
def get_file_info(path: str) -> dict[str, Any]:
    """Tell a path's kind, its size in bytes and when it last changed."""
    found = _inside(path)
    status = found.stat()
    modified = datetime.fromtimestamp(status.st_mtime, UTC).isoformat(timespec="seconds")
    return {
        "path": path,
        "is_file": found.is_file(),
        "is_directory": found.is_dir(),
        "size": status.st_size,
        "modified": modified,
    }
