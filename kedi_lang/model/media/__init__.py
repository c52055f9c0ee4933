"""Pictures, sound, video and documents as values."""

from kedi_lang.model.media.errors import MediaError
from kedi_lang.model.media.values import Audio, Document, Image, Media, Referable, Video

__all__ = ["Audio", "Document", "Image", "Media", "MediaError", "Referable", "Video"]
