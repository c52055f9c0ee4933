"""Downloads files of one Hugging Face repository: resumable, checked and silent."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers, tqdm  # type: ignore[attr-defined]

from kedi_lang.adapters.local.work import Abandoned
from kedi_lang.model.call_errors import SharedCallError

_SHA256_DIGITS = 64
_CHECK_NAME = "Check the name, or the path if you meant a file or folder."


@dataclass(frozen=True, slots=True)
class HubFile:
    name: str
    size: int
    etag: str


class Repository:
    def __init__(self, name: str) -> None:
        self.name = name
        self._revision: str | None = None
        """The commit of the first file found, so that all files come from one version."""

    def find(self, names: Sequence[str]) -> list[HubFile]:
        """Those of the named files that exist, of which there must be one."""
        found = []
        for name in names:
            with self._explained():
                try:
                    facts = get_hf_file_metadata(hf_hub_url(self.name, name, revision=self._revision))
                except errors.HfHubHTTPError as error:
                    # A mirror says only 404, where the hub says whether the file or the repository is missing.
                    if error.response.status_code == 404 and not isinstance(error, errors.RepositoryNotFoundError):
                        continue
                    raise
                if facts.size is None or facts.etag is None:
                    raise errors.FileMetadataError("the server does not answer like a model hub")
            self._revision = self._revision or facts.commit_hash
            found.append(HubFile(name, facts.size, facts.etag))
        if not found:
            raise SharedCallError(
                f"the model hub has no {names[0]} in a repository {self.name}",
                hint=f"{_CHECK_NAME} A repository of GGUF files needs the file too: local:owner/repo/file.gguf",
            )
        return found

    def download(self, file: HubFile, folder: Path, report: Callable[[int], None]) -> Path:
        """Fetch `file` into `folder`, going on from an earlier attempt. `report` is told the bytes so far."""
        part, target = _partial_path(file, folder), folder / Path(file.name).name
        if target.exists() and len(file.etag) == _SHA256_DIGITS and _is_intact(file, target):
            return target
        with _ReportingFile(part, report) as stream, self._explained():
            http_get(
                hf_hub_url(self.name, file.name, revision=self._revision),
                cast(BinaryIO, stream),
                resume_size=stream.tell(),
                headers=build_hf_headers(library_name="kedi-kernel"),
                expected_size=file.size,
                tqdm_class=cast(Any, partial(tqdm, disable=True)),
            )
        if not _is_intact(file, part):
            part.unlink()
            raise SharedCallError(f"{file.name} of {self.name} arrived damaged", hint="Run the call again.")
        return part.replace(target)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Abandoned, SharedCallError):
            raise
        except errors.GatedRepoError:
            raise SharedCallError(
                f"the model {self.name} is gated", hint="Ask for access on its Hugging Face page, then set HF_TOKEN."
            ) from None
        except errors.OfflineModeIsEnabled:
            raise SharedCallError(
                f"{self.name} is not downloaded yet, and HF_HUB_OFFLINE is set", hint="Unset it for the first use."
            ) from None
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise
            status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
            if status in (401, 403, 404):
                raise SharedCallError(
                    f"the model hub has no repository {self.name} that you may read (HTTP {status})",
                    hint=f"{_CHECK_NAME} For a private model, set HF_TOKEN.",
                ) from None
            cause = f"HTTP {status}" if status else str(error).partition("\n")[0] or type(error).__name__
            raise SharedCallError(
                f"could not download {self.name}: {cause}",
                hint="Check the connection and run the call again: the download resumes. "
                "With no network, copy $KEDI_HOME/models from another computer, or name a path: "
                '> model: local:/path/to/model.gguf, or embedder="/path/to/folder" for an encoder.',
            ) from None


def bytes_missing(files: Sequence[HubFile], folder: Path) -> int:
    paths = [path for file in files for path in (_partial_path(file, folder), folder / Path(file.name).name)]
    return max(0, sum(file.size for file in files) - sum(path.stat().st_size for path in paths if path.exists()))


class _ReportingFile(io.BufferedWriter):
    def __init__(self, path: Path, report: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path, "a"))
        self._report = report

    def write(self, data: Any, /) -> int:
        written = super().write(data)
        self._report(self.tell())
        return written


def _partial_path(file: HubFile, folder: Path) -> Path:
    return folder / f"{hashlib.sha256(f'{file.name} {file.etag}'.encode()).hexdigest()[:16]}.part"


def _is_intact(file: HubFile, path: Path) -> bool:
    if len(file.etag) != _SHA256_DIGITS:
        return path.stat().st_size == file.size
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == file.etag
