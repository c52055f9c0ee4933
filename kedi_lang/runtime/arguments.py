"""`args`: the options that follow the source on the command line."""

from __future__ import annotations

from collections.abc import Sequence


class ProgramArguments:
    """An option that was not given is `None`."""

    def __init__(self, words: Sequence[str] = ()) -> None:
        for word, following in zip(words, [*words[1:], "--"], strict=False):
            name, equals, value = word.removeprefix("--").partition("=")
            if word.startswith("--") and name:
                given = value if equals else following.startswith("--") or following
                vars(self).setdefault(name.replace("-", "_"), given)

    def __getattr__(self, name: str) -> str | bool | None:
        if name.startswith("__"):
            raise AttributeError(name)
        return None

    def __repr__(self) -> str:
        return f"args({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
