"""Pictures, audio, video and documents, which a prompt sends with `<<name>>`."""

from kedi_lang.model.media import Audio, Document, Image, Media, MediaError, Referable, Video

__all__ = ["Audio", "Document", "Image", "Media", "MediaError", "Referable", "Video"]
