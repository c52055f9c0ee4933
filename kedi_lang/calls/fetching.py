"""Fetches media for a model that takes no URLs. Importing this imports Pydantic AI."""

from __future__ import annotations

import asyncio
import re

import httpx2
from pydantic_ai.models import safe_download

from kedi_lang.model.limits import MAX_MEDIA_BYTES
from kedi_lang.model.media import Media, MediaError

_SECONDS = 60
_HINT = "Check the URL, or download the file and attach that."
# Advice on an option that Kedi does not offer.
_ON_ALLOWING = re.compile(r"\.? Pass `allow_local.*", re.DOTALL)


async def fetched(media: Media) -> Media:
    """Each address that the host and its redirects lead to must be public, and is the one that is connected to."""
    try:
        async with asyncio.timeout(_SECONDS):
            response = await safe_download(str(media.url), max_bytes=MAX_MEDIA_BYTES)
    except httpx2.HTTPStatusError as error:
        cause = f"HTTP {error.response.status_code}"
    except TimeoutError:
        cause = f"it took more than {_SECONDS} s"
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        cause = _ON_ALLOWING.sub("", str(error)) or type(error).__name__
    else:
        return await asyncio.to_thread(media.fetched, response.content, response.headers.get("content-type", ""))
    raise MediaError(f"cannot fetch {str(media.url).partition('?')[0]}: {cause}", hint=_HINT)
