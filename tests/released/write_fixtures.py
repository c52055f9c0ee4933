"""`python -m tests.released.write_fixtures NAME` writes tests/released/NAME/ with the Kedi that is installed.

Run it once for a release, from that release's checkout. The folder is never edited afterwards.
"""

import ast
import contextlib
import importlib
import importlib.util
import json
import os
import pickle
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import kedi
import tests.conftest  # noqa: F401 - drops this machine's keys and settings
from tests.released import pickled, programs
from tests.released.programs import REFUSED_WORD, UNLUCKY, counting
from tests.support.fake_provider import FakeProvider

HERE = Path(__file__).absolute().parent
ADAPTERS = [f"{name}Adapter" for name in ("A2A", "ACP", "Claude", "Codex", "Direct", "DSPy", "LangChain", "Pydantic")]


def fresh_home():
    os.environ["KEDI_HOME"] = tempfile.mkdtemp(dir=Path.cwd())
    return Path(os.environ["KEDI_HOME"])


def tear(file, ask_again):
    """Leaves `file` as a crash would while `ask_again` writes its first answer."""
    whole = file.read_bytes()
    ask_again()
    line = next(line for line in file.read_bytes().removeprefix(whole).splitlines() if b'"reply"' in line)
    file.write_bytes(whole + line[: line.index(b'"usage"') - 4])


def write_journal(name, job, folder, provider):
    home, provider.script = fresh_home(), counting("old", refused=UNLUCKY)
    unfinished = job()
    if name == "replaced":
        unfinished = job(resume=False)
    for journal in home.glob("journals/*.jsonl") if name == "torn" else ():
        tear(journal, lambda: job(resume=False))
    shutil.copytree(home, folder / name)
    provider.script, provider.requests = counting("new"), []
    finished = job()
    assert unfinished.count(None) == 1 and None not in finished, name
    assert all(before in (None, after) for before, after in zip(unfinished, finished, strict=True)), name
    return {"values": finished, "requests": len(provider.requests)}


def write_cassette(name, program, folder, provider):
    def record(mode):
        with kedi.context(cassette=file, cassette_mode=mode):
            return program()

    fresh_home()
    file, provider.script = folder / f"{name}.jsonl", counting("old", refused=REFUSED_WORD)
    value = record("auto")
    if name == "torn":
        tear(file, lambda: record("refresh"))
    return record("refresh") if name == "replaced" else value


# A ~Type inside a procedure is pickled with one of Pydantic's functions, and so with that module's path.
@mock.patch("pydantic.main.__file__", "pydantic/main.py")
def write_pickles(folder, provider):
    fresh_home()
    folder.mkdir()
    provider.script = counting("old", refused=REFUSED_WORD)
    failures, reports = pickled.errors_to_pickle(), {}
    for name, error in failures.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(error))
    for name, value in pickled.values_to_pickle():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
        if name == "usage":
            reports[name] = {model: [used.calls, used.total_tokens] for model, used in value.by_model.items()}
    return reports | {"errors": {name: pickled.facts_of(error) for name, error in failures.items()}}


def public_names():
    found = [info.name for info in pkgutil.walk_packages(kedi.__path__, "kedi.") if "._" not in info.name]
    for module in map(importlib.import_module, ["kedi", *found]):
        defined = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        # The adapters are imported when they are first named, and so are in no __all__.
        lazy = [name for name in ADAPTERS if hasattr(module, name)]
        for name in sorted({*getattr(module, "__all__", ()), *defined, *lazy}):
            if not name.startswith("_") and hasattr(value := getattr(module, name), "__qualname__"):
                yield f"{module.__name__}.{name} {value.__module__}:{value.__qualname__}\n"


def private_modules():
    package = Path(importlib.util.find_spec("kedi_lang").origin).parent
    for path in sorted(package.rglob("*.py")):
        module = ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        kinds = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
        names = {node.name for node in ast.parse(path.read_bytes()).body if isinstance(node, kinds)}
        yield " ".join([module, *sorted(name for name in names if not name.startswith("_"))]) + "\n"


def write(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), FakeProvider() as provider:
        os.environ.update(provider.env)
        expected = {
            "python": sys.version_info[:2],
            **write_pickles(folder / "pickles", provider),
            "homes": {
                name: write_journal(name, job, folder / "homes", provider) for name, job in programs.JOBS.items()
            },
            "cassettes": {
                name: write_cassette(name, program, folder / "cassettes", provider)
                for name, program in programs.RECORDED.items()
            },
        }
    shutil.copytree(HERE.parents[1] / "notebooks", folder / "notebooks", ignore=shutil.ignore_patterns(".*"))
    for name, text in {
        "expected.json": json.dumps(expected, ensure_ascii=False, indent=1) + "\n",
        "names.txt": "".join(public_names()),
        "modules.txt": "".join(private_modules()),
        "ruff.toml": '# The notebooks stay as they were released.\nexclude = ["*.ipynb"]\n',
        ".gitattributes": "# Git must not change line ends here.\n* -text\n",
    }.items():
        (folder / name).write_text(text, "utf-8")


if __name__ == "__main__":
    write(HERE / sys.argv[1])
