"""What `<<x>>` sends beside a prompt, and how that is laid out in a message."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kedi_lang.model.media import Media


@dataclass(frozen=True, slots=True)
class Attachment:
    id: str
    content: str | Media
    """A plain value as text, or a media value."""
    media_type: str
    mentions: tuple[int, ...] = field(default=(), compare=False)
    """The positions of the prompt's parts that are its ID."""

    @property
    def kind(self) -> str:
        return "document" if isinstance(self.content, str) else self.content.kind

    @property
    def text(self) -> str | None:
        """`None` for what travels as a native part."""
        if isinstance(content := self.content, str):
            return content
        return content.data.decode() if content.is_text and not content.url else None

    @property
    def native(self) -> Media | None:
        content = self.content
        return None if isinstance(content, str) or (content.is_text and not content.url) else content


def laid_out(attachments: Sequence[Attachment], prompt: str = "") -> list[str | Media]:
    """The attachments and then the prompt, with no two texts side by side. Nothing is escaped."""
    pieces: list[str | Media] = []
    for is_text, run in groupby(_pieces(attachments, prompt), lambda piece: isinstance(piece, str)):
        alike = list(run)
        pieces += ["".join(map(str, alike))] if is_text else alike
    return pieces


def written_out(attachments: Sequence[Attachment], prompt: str = "") -> str:
    """The same without the native parts."""
    return "".join([piece for piece in _pieces(attachments, prompt) if isinstance(piece, str)])


def _pieces(attachments: Sequence[Attachment], prompt: str) -> Iterator[str | Media]:
    if attachments:
        yield "<attachments>\n"
        for one in attachments:
            yield f'<{one.kind} id="{one.id}" type="{one.media_type}">\n'
            yield one.native or one.text or ""
            yield f"\n</{one.kind}>\n"
        yield "</attachments>\n"
    yield prompt
