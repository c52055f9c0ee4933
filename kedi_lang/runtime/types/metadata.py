"""What `Annotated` adds to a type. Each piece imports pydantic only when a validator or schema is built."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from kedi_lang.model.labels import Meanings, with_note

_URL_PATTERNS = {"HttpUrl": r"^https?://\S+$", "FileUrl": r"^file://\S+$"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Constraints:
    """Bounds that a value must meet, as in ``Annotated[int, `Constraints(ge=1, le=5)`]``. The model sees them too."""

    gt: Any = None
    ge: Any = None
    lt: Any = None
    le: Any = None
    multiple_of: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None

    # The protocol by which pydantic expands one piece of metadata into others.
    __is_annotated_types_grouped_metadata__ = True

    def __iter__(self) -> Iterator[object]:
        from pydantic import Field

        yield from Field(**self._given()).metadata

    def __repr__(self) -> str:
        return f"Constraints({', '.join(f'{name}={bound!r}' for name, bound in self._given().items())})"

    def _given(self) -> dict[str, Any]:
        return {name: bound for name, bound in asdict(self).items() if bound is not None}


@dataclass(frozen=True)
class Description:
    """The text of `Annotated[T, "text"]`."""

    text: str

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        inner = handler(schema)
        return {**inner, "description": with_note(self.text, inner.get("description", ""))}


@dataclass(frozen=True)
class CheckedString:
    """A `str` with a format. The value stays the text that was given."""

    name: Literal["Email", "HttpUrl", "FileUrl", "Regex"]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        if self.name in _URL_PATTERNS:
            return {**handler(schema), "format": "uri", "pattern": _URL_PATTERNS[self.name]}
        return {**handler(schema), "format": self.name.lower()}

    def _check(self, text: str) -> str:
        import pydantic
        from email_validator import validate_email

        try:
            if self.name == "Regex":
                re.compile(text)
            elif self.name == "Email":
                validate_email(text, check_deliverability=False, test_environment=True)
            else:
                getattr(pydantic, self.name)(text)
        except pydantic.ValidationError as error:
            raise ValueError(f"not a valid {self.name}: {error.errors()[0]['msg']}") from None
        except (ValueError, re.error) as error:
            raise ValueError(f"not a valid {self.name}: {error}") from None
        return text


UNENFORCED = str | Description | Meanings
"""Metadata that only the model reads."""

Email = Annotated[str, CheckedString("Email")]
HttpUrl = Annotated[str, CheckedString("HttpUrl")]
FileUrl = Annotated[str, CheckedString("FileUrl")]
Regex = Annotated[str, CheckedString("Regex")]
