"""A MkDocs hook. It adds what lives outside docs/ to the site: the example notebooks, CONTRIBUTING.md and the logo."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
_MOVED_LINKS = {
    r"\]\(((?:\.\./notebooks/)?[\w-]+)\.ipynb": lambda link: f"]({link[1].removeprefix('../')}.md",
    r"\]\(\.\./CONTRIBUTING\.md": "](contributing.md",
    r"\]\((\.\./)?docs/": r"](\1",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        files.append(File.generated(config, f"notebooks/{path.stem}.md", content="\n\n".join(_parts_of(path))))
    files.append(File.generated(config, "contributing.md", abs_src_path=str(ROOT / "CONTRIBUTING.md")))
    logo = ROOT / "share" / "jupyter" / "kernels" / "kedi" / "logo-svg.svg"
    files.append(File.generated(config, "images/logo.svg", abs_src_path=str(logo)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """The pages are written for a reader of the repository."""
    for link, moved in _MOVED_LINKS.items():
        markdown = re.sub(link, moved, markdown)
    # In a table's code spans, Python-Markdown needs no escape for a bar, and would show it.
    markdown = re.sub(r"(?m)^\|.*", lambda row: re.sub(r"(`+).+?\1", _with_plain_bars, row[0]), markdown)
    return re.sub(r"(?m)^(`{3,})python(?=\n%%kedi)", r"\1kedi", markdown)


def _with_plain_bars(code: re.Match[str]) -> str:
    return code[0].replace("\\|", "|")


def _parts_of(path: Path) -> Iterator[str]:
    notebook = json.loads(path.read_text("utf-8"))
    is_kedi = notebook["metadata"]["kernelspec"]["name"] == "kedi"
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            yield source
            continue
        yield f"````{'kedi' if is_kedi and not source.startswith('%%python') else 'python'}\n{source}\n````"
        for output in cell["outputs"]:
            data = output.get("data", {})
            if "image/png" in data:
                yield f"![The cell's picture](data:image/png;base64,{''.join(data['image/png'].split())})"
            elif text := "".join(output.get("text") or data.get("text/plain", "")).rstrip():
                yield f"````text\n{text}\n````"
    yield f"To run this yourself, open `notebooks/{path.name}` with `make lab`."
