"""Why a session could not be saved or loaded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kedi_lang.model.errors import KediError


class Obstacle(NamedTuple):
    """A part of a session that a file cannot hold, and the reason."""

    subject: str
    reason: str


class SessionPersistenceError(KediError):
    """The base of the errors of saving and loading a session."""


class SessionDumpError(SessionPersistenceError):
    """A session was not saved, and an earlier file is unchanged. `obstacles` lists all that could not be kept."""

    def __init__(self, message: str, *, hint: str, obstacles: Sequence[Obstacle] = ()) -> None:
        super().__init__("\n  ".join([message, *(f"{one.subject}: {one.reason}" for one in obstacles)]), hint=hint)
        self.obstacles = tuple(obstacles)


class SessionLoadError(SessionPersistenceError):
    """A saved session was refused, and nothing of it was loaded."""


class CannotKeep(Exception):
    """Its text is an obstacle's reason, such as `it holds a key`."""
