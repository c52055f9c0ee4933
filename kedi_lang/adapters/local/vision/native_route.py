"""With a projector loaded, llama.cpp's OpenAI route takes neither tokens nor pictures. Its own route takes both."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from http.client import HTTPConnection
from typing import Any

from kedi_lang.adapters.local.llama import API_KEY


class PicturePrompt(list[int]):
    """Text with a marker for each picture. As a list it only has the length of its tokens, which llama.cpp makes."""

    def __init__(self, text: str, pictures: list[str], tokens: int) -> None:
        super().__init__([0] * tokens)
        self.text, self.pictures = text, pictures


class NativeRoute:
    """Stands in for the server that it keeps alive."""

    def __init__(self, server: Any) -> None:
        self._server = server

    def handle_completions(self, body: Mapping[str, Any], receive: Callable[[dict[str, Any]], bool]) -> None:
        """`receive` ends the stream by returning true."""
        if isinstance(prompt := body["prompt"], PicturePrompt):
            body = {**body, "prompt": {"prompt_string": prompt.text, "multimodal_data": prompt.pictures}}
        payload = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        with closing(HTTPConnection(self._server.listening_address.removeprefix("http://"))) as connection:
            connection.request("POST", "/completion", payload, {"Authorization": f"Bearer {API_KEY}"})
            with connection.getresponse() as reply:
                if reply.status != 200:
                    receive(json.load(reply))
                    return
                for line in reply:
                    if line.startswith(b"data: "):
                        chunk = json.loads(line.removeprefix(b"data: "))
                        if receive(_as_openai(chunk)) or chunk.get("stop"):
                            return
        raise RuntimeError("it stopped during the reply")


def _as_openai(chunk: dict[str, Any]) -> dict[str, Any]:
    if "content" not in chunk:
        return chunk
    choice = {
        "text": chunk["content"],
        "finish_reason": "length" if chunk.get("stop_type") == "limit" else None,
        "logprobs": {"content": chunk.get("completion_probabilities")},
    }
    progress = {"prompt_progress": chunk["prompt_progress"]} if "prompt_progress" in chunk else {}
    return {"choices": [choice], "usage": {"completion_tokens": chunk["tokens_predicted"]}, **progress}
