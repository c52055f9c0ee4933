"""Keeps in the cassette which rows were chosen by similarity.

Vectors differ in their last digits between CPUs. A choice that they tip would ask what the recording never asked.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any

from kedi_lang.runtime.run import Run
from kedi_lang.store.errors import CassetteError
from kedi_lang.tables.embedders import embedder_name

_VERSION = 1


def fingerprint(texts: Iterable[str]) -> str:
    """Of many texts in their order, for the facts of a choice."""
    hashed = hashlib.sha256()
    for text in texts:
        hashed.update(b"%d:%b" % (len(encoded := text.encode(errors="surrogatepass")), encoded))
    return hashed.hexdigest()[:16]


def recorded_choice(run: Run, subject: str, facts: Iterable[object], choose: Callable[[], Any]) -> Any:
    """What `choose` gives, which is JSON. `facts`, as text, must be all that it rests on besides the embedder.

    A choice that the cassette has is not made again, so its replay needs no embedder.
    """
    configuration = run.configured()
    if (choice := configuration.cassette_choice()) is None:
        return choose()
    file, embedder = run.session.engine.cassette(choice).file, embedder_name(configuration.embedder)
    line_id = fingerprint(map(str, (_VERSION, subject, embedder, *facts)))
    if choice.mode != "refresh" and (line := file.find(line_id)) is not None:
        try:
            return json.loads(line["reply"])
        except (KeyError, ValueError):
            message = f"the line with the id {line_id} in {file.title} is damaged"
            raise CassetteError(message, hint="Restore the file or delete that line.") from None
    chosen = choose()
    if choice.mode != "replay":
        request = {"model": embedder, "choice": subject, "version": _VERSION}
        file.append({"id": line_id, "request": request, "reply": json.dumps(chosen, separators=(",", ":"))})
    return chosen
