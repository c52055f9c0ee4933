"""Skills: instruction files that a model may list and read when it needs them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kedi_lang.agents.tools import Tool, ToolOptions, mark_as_tool
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.system.home import registry_folder

SKILL_FILE = "SKILL.md"
SKILL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_MOST_BYTES, _MOST_SKILLS = 256 * 1024, 100


@dataclass(frozen=True, slots=True)
class SkillsSettings:
    """Where skills are looked for, as a value of the option `skills`. The fields are the keys of `> skills:`."""

    enabled: bool = True
    cwd: str | os.PathLike[str] | None = None
    max_skills: int = 20
    include_registry: bool = True
    include_all: bool = False
    exclude_paths: Sequence[str | os.PathLike[str]] = ()

    def __post_init__(self) -> None:
        if type(self.max_skills) is not int or not 1 <= self.max_skills <= _MOST_SKILLS:
            raise ConfigurationError(f"max_skills cannot be {self.max_skills!r}", hint=f"Give 1 to {_MOST_SKILLS}.")
        for name in ("enabled", "include_registry", "include_all"):
            if not isinstance(getattr(self, name), bool):
                raise ConfigurationError(f"{name} cannot be {getattr(self, name)!r}", hint="Give true or false.")
        if not isinstance(self.exclude_paths, list | tuple):
            raise ConfigurationError(f"exclude_paths cannot be {self.exclude_paths!r}", hint="Give a list of folders.")


def installed_skills() -> Path:
    return registry_folder() / "skills"


def skill_text(root: Path, name: str) -> str:
    """Raises `ValueError` or `OSError`, with the cause, for anything that is not a valid skill."""
    if not SKILL_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a skill's name: it takes letters, digits, _ and -")
    path = (root / name / SKILL_FILE).resolve()
    if not path.is_relative_to(root.resolve()):
        raise ValueError(f"{name}/{SKILL_FILE} is a link that leaves its folder")
    if not path.is_file():
        raise FileNotFoundError(f"{name} has no {SKILL_FILE}")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{name}/{SKILL_FILE} is larger than {_MOST_BYTES // 1024} KiB")
    return path.read_text("utf-8-sig")


class Skills:
    """The valid skills at one moment."""

    def __init__(self, settings: SkillsSettings) -> None:
        base = Path(settings.cwd or "").expanduser().absolute()
        self._excluded = [(base / Path(path).expanduser()).resolve() for path in settings.exclude_paths]
        roots = [installed_skills()] * settings.include_registry + [
            folder / ".agents" / "skills" for folder in (base, Path.home())
        ]
        self._roots: dict[str, Path] = {}
        for root in roots:
            if settings.include_all or not self._roots:
                self._roots = dict.fromkeys(self._valid_names(root), root) | self._roots
        self.names = sorted(self._roots)[: settings.max_skills]

    def instructions(self) -> str:
        return f"Skills that you can read with read_skill: {', '.join(self.names) or 'none'}."

    def tools(self) -> list[Tool]:
        def list_skills(all: bool = False, limit: int = 20) -> list[str]:
            """List the names of the skills: the first `limit` (1 to 100) of them, or all."""
            if not 1 <= limit <= _MOST_SKILLS:
                raise ValueError(f"limit must be from 1 to {_MOST_SKILLS}")
            return self.names if all else self.names[:limit]

        def read_skill(skill_name: str) -> str:
            """Read one skill's instructions."""
            if skill_name not in self.names:
                raise LookupError(f"there is no skill named {skill_name!r}")
            return skill_text(self._roots[skill_name], skill_name)

        return [
            Tool.of(mark_as_tool(function, ToolOptions(risk="read_only"))) for function in (list_skills, read_skill)
        ]

    def _valid_names(self, root: Path) -> list[str]:
        names = []
        for folder in root.glob("*"):
            try:
                skill_text(root, folder.name)
            except (OSError, ValueError):
                continue
            if not any((folder / SKILL_FILE).resolve().is_relative_to(path) for path in self._excluded):
                names.append(folder.name)
        return names
