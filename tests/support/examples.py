"""Every piece of Kedi that the manual, the example notebooks and the built-in modules show."""

import json
import re
from pathlib import Path

from tests.support.syntax import EVERYTHING

ROOT = Path(__file__).parents[2]

_FENCE = re.compile(r"^(`{3,})(\w*)\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
_KEDI_MAGIC = re.compile(r"%%kedi\b.*\n")


def kedi_examples():
    """The source of each by its place, such as `docs/language.md:12`. A cell comes without its `%%kedi` line."""
    found = {"everything": EVERYTHING}
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text(encoding="utf-8")
        for fence in _FENCE.finditer(text):
            line = text.count("\n", 0, fence.start()) + 1
            found[f"{_name(page)}:{line}"] = _kedi_in(fence[3], is_kedi=fence[2] == "kedi")
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        notebook = json.loads(path.read_text(encoding="utf-8"))
        is_kedi = notebook["metadata"]["kernelspec"]["name"] == "kedi"
        for index, cell in enumerate(notebook["cells"]):
            if cell["cell_type"] == "code":
                found[f"{_name(path)}:{index}"] = _kedi_in("".join(cell["source"]), is_kedi=is_kedi)
    for path in sorted(ROOT.glob("kedi_lang/builtin_modules/*.kedi")):
        found[_name(path)] = path.read_text(encoding="utf-8")
    return {place: text for place, text in found.items() if text.strip()}


def _name(path):
    return path.relative_to(ROOT).as_posix()


def _kedi_in(code, *, is_kedi):
    if magic := _KEDI_MAGIC.match(code):
        return code[magic.end() :]
    return code if is_kedi and not code.startswith("%%") else ""
