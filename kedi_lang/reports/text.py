"""Makes text safe to show: no key, no control character, no markup and not too much of it."""

from __future__ import annotations

import html

from kedi_lang.model.secrets import redact
from kedi_lang.model.trace import printable

LIMIT = 100_000
"""The bytes of one display."""
ROOM = LIMIT - 1000
"""What is left of them beside a display's frame and the note that it was cut."""
CUT = "The display is cut at 100 KB; the value is whole."

QUIET = "opacity:0.7;font-size:0.9em"
# JupyterLab drops every var() from a notebook that is not trusted, which leaves the first font.
CODE = (
    "font-family:monospace;font-family:var(--jp-code-font-family,monospace);font-size:var(--jp-code-font-size,1em);"
    "line-height:1.3;white-space:pre-wrap;overflow-wrap:anywhere"
)
# Middle tones, which stand out on a white page and on a black one.
GREY, BLUE, GREEN, AMBER, RED = "#999999", "#3b8eea", "#2ea67a", "#c98a1b", "#e5534b"


def safe(text: str) -> str:
    text = redact(text)
    return text if text.replace("\n", "").isprintable() else printable(text.replace("\r\n", "\n"))


def escaped(text: str) -> str:
    return html.escape(safe(text), quote=False)


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def head(text: str, room: int) -> tuple[str, bool]:
    """The safe start of `text` that fits in `room` bytes, and whether that is all of it."""
    # A key is hidden before the cut, which could leave half of it.
    text = redact(text)
    shown = safe(text[:room]).encode()
    return shown[:room].decode(errors="ignore"), len(text) <= room and len(shown) <= room


def brief(text: str, most: int) -> str:
    """`text` on one line of at most `most` characters."""
    line = " ".join(redact(text).split(maxsplit=most))
    return line if len(line) <= most else f"{line[: most - 1]}…"


def shortened(text: str, most: int) -> str:
    """`text` without its middle, if it has more than `most` characters."""
    if len(text) <= most:
        return text
    kept = most // 2
    return f"{text[:kept]}\n[{len(text) - 2 * kept:,} characters left out]\n{text[len(text) - kept :]}"


def block(markup: str, style: str = "") -> str:
    # Without these classes, MathJax would typeset what stands between two prices.
    styled = f' style="{style}"' if style else ""
    return f'<div class="kedi tex2jax_ignore mathjax_ignore"{styled}>{markup}</div>'
