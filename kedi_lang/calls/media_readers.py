"""Which media each backend and provider reads, and which URLs it takes. Static data, so that it imports no SDK.

An adapter checks what only it can know: a model's profile, an agent's capabilities, the embedded model's files.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from kedi_lang.adapters.base import Adapter
from kedi_lang.model.call_errors import UnreadableMediaError
from kedi_lang.model.media import Media
from kedi_lang.model.question import Question

_EVERYTHING = frozenset({"image", "document", "audio", "video"})
_PICTURES, _PICTURES_AND_PDFS = frozenset({"image"}), frozenset({"image", "document"})
_PROVIDER = re.compile(r"(?:gateway/)?([\w-]+)[:/]")
_OPENAI = ("openai", "openai-chat", "openai-responses", "azure")
_GOOGLE_CLOUD = ("google-cloud", "google-vertex", "google_vertexai", "vertex_ai")
_GEMINI = ("google", "google-gla", "google_genai", "gemini", *_GOOGLE_CLOUD)
# The last three are what compatible servers call theirs.
_HEARS = re.compile("audio|omni|voxtral|gemini", re.IGNORECASE)
_OPENAI_AUDIO = ("audio/wav", "audio/mpeg")
_BEFORE_GEMINI_3 = re.compile(r"gemini-[12]\b")
_GEMINI_OWN = re.compile(r"https?://(((www|m)\.)?youtube\.com|youtu\.be|generativelanguage\.googleapis\.com)/")
_PDF_HINT = "Send its pages one by one: with kedi.pages, <page> is the text and <<page>> the picture."
_HINTS = {
    "image": "Use a backend and a model that see pictures.",
    "document": _PDF_HINT,
    "audio": "Use Gemini or, for WAV and MP3, an audio model such as openai-chat:gpt-audio-1.5.",
    "video": "Use Gemini, or Nova on Bedrock.",
}


class Target(NamedTuple):
    backend: str
    provider: str
    model: str

    @classmethod
    def of(cls, question: Question) -> Target:
        backend, model = question.backend, question.model_name
        if not (backend.instance is None or isinstance(backend.instance, Adapter)):
            return cls(backend.name, "custom", f"the {backend.name} adapter")
        if backend.is_harness:
            return cls(backend.name, backend.name, backend.name)
        return cls(backend.name, found[1] if (found := _PROVIDER.match(model)) else "", model)

    def check(self, media: Media, name: str) -> None:
        """Raises if the target is known not to read it."""
        is_odd_audio = self.provider in _OPENAI and media.kind == "audio" and media.media_type not in _OPENAI_AUDIO
        if not media.is_text and (media.kind not in self._kinds() or is_odd_audio):
            raise UnreadableMediaError(self.model, name, media.media_type, hint=_HINTS[media.kind])
        if media.options and not (self.provider in _GEMINI and self.backend == "pydantic"):
            hint = "Leave them out, or use Gemini on the pydantic adapter."
            raise UnreadableMediaError(self.model, name, f"a video with {', '.join(media.options)}", hint=hint)
        if "resolution" in media.options and _BEFORE_GEMINI_3.search(self.model):
            raise UnreadableMediaError(self.model, name, "a video with resolution", hint="That needs Gemini 3.")
        if media.url and not (media.is_fetchable or self.takes_url_of(media)):
            where = f"a file at {media.uploaded_to}" if media.uploaded_to else "at a URL that Kedi never fetches"
            raise UnreadableMediaError(self.model, name, where, hint="Download it, and attach the file.")

    def takes_url_of(self, media: Media) -> bool:
        url, provider, is_pydantic = media.url or "", self.provider, self.backend == "pydantic"
        if media.uploaded_to:
            return is_pydantic and provider not in ("local", "custom")
        if url.startswith(("s3:", "gs:")):
            return is_pydantic and provider in (("bedrock",) if url.startswith("s3:") else _GOOGLE_CLOUD)
        if media.is_text:
            return False
        if provider in _GEMINI:
            return is_pydantic and (provider in _GOOGLE_CLOUD or _GEMINI_OWN.match(url) is not None)
        if media.kind == "image":
            return provider in (*_OPENAI, "anthropic", "openrouter")
        return media.kind == "document" and is_pydantic and provider in ("anthropic", "openai", "openai-responses")

    def _kinds(self) -> frozenset[str]:
        match self.provider:
            case "custom":
                return frozenset()
            case "local" | "codex":
                return _PICTURES
            case "anthropic" | "claude":
                return _PICTURES_AND_PDFS
            case "bedrock" | "bedrock_converse":
                return _PICTURES_AND_PDFS | ({"video"} if "nova" in self.model else set())
            case provider if provider in _OPENAI:
                return _PICTURES_AND_PDFS | ({"audio"} if _HEARS.search(self.model) else set())
        return _EVERYTHING
