"""Why something cannot be a media value."""

from kedi_lang.model.errors import KediValueExecutionError


class MediaError(KediValueExecutionError):
    """A file, a URL or bytes that cannot be read or written as media. The message names it."""
