"""Works through a page of the manual as a reader would. CONTRIBUTING.md says how each kind of block is treated."""

import doctest
import io
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from unittest import mock

from markdown_it import MarkdownIt

from kedi_lang.cli import main
from tests.support.fake_agent_apis import FakeAgentApis
from tests.support.fake_provider import sample_of
from tests.support.harnesses import sealed_environment
from tests.support.kernels import USAGE_TYPE, Kernel

ROOT = Path(__file__).parents[2]
BESIDE = ROOT / "tests" / "manual"
"""`PAGE.py` has a `prepare(reader)` for a page that needs files or scripted replies, and `PAGE.jsonl` its recording."""
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ON_EMBEDDED_MODEL = "<!-- answers: embedded model -->"

_IS_RECORDING = bool(os.environ.get("RECORD_MANUAL"))
_FILE_NAME = re.compile(r"# (\S+\.(?:kedi|py))\n")
_MAGIC = re.compile(r"^%", re.MULTILINE)
_CODE_IN_TEXT = re.compile(r"%%?\w+(?!.*[\[|])|kedi[ .]\w|>>? \w|(import|from) \w")
_CODING_AGENT = re.compile(r"agent(: |=\")(claude|codex)|(Claude|Codex)Adapter\(")
_UNFAKED_MODEL = re.compile(r"model(: |=\")(?!openai|local:)[\w-]+[:/]")
_SLOW_COMMAND = re.compile(r"^(%?pip install|make|npm|python -m (benchmarks|tools))\b", re.MULTILINE)
_A2A_ADDRESS = "127.0.0.1:8000"


@dataclass
class Block:
    language: str
    code: str
    line: int
    note: str = ""
    """The text of an HTML comment directly above."""
    output: str | None = None

    @property
    def is_slow(self):
        """It installs, builds, measures or needs an editor. `make test-commands` runs these, and `Reader` the rest."""
        return self.language == "lua" or (self.language in ("sh", "python") and bool(_SLOW_COMMAND.search(self.code)))


def blocks_of(page):
    blocks, previous = [], None
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence" and token.info == "text" and _can_have_output(previous, blocks):
            blocks[-1].output = token.content
        elif token.type in ("fence", "code_block"):
            note = previous.content.strip("<!-> \n") if previous and previous.type == "html_block" else ""
            blocks.append(Block(token.info.partition(" ")[0], token.content, token.map[0] + 1, note))
        previous = token
    return blocks


def _can_have_output(previous, blocks):
    return previous and previous.type == "fence" and previous.info != "text" and blocks[-1].output is None


class _Screen(io.TextIOWrapper):
    def __init__(self):
        super().__init__(io.BytesIO(), encoding="utf-8", write_through=True)

    def getvalue(self):
        return self.buffer.getvalue().decode().replace("\r\n", "\n")


class Reader(ExitStack):
    """Runs the blocks of one page in order, in the working directory."""

    def __init__(self, page, provider, monkeypatch):
        super().__init__()
        self.page, self.provider, self.monkeypatch = page, provider, monkeypatch
        self.blocks = [block for block in blocks_of(page) if not block.is_slow]
        self.ways_by_note = {}
        """For a block that is not the reader's to run, such as a model's code."""
        self.module = ModuleType("__main__")
        self._cassette = BESIDE / f"{page.stem}.jsonl"
        self._variables, self._kernel, self._address = {}, None, _A2A_ADDRESS

    def read(self):
        self.monkeypatch.setitem(sys.modules, "__main__", self.module)
        self.monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        self._choose_models()
        if (setup := BESIDE / f"{self.page.stem}.py").exists():
            runpy.run_path(str(setup))["prepare"](self)
        for block in self.blocks:
            self._check(block, f"{self.page.name}:{block.line}")

    def export(self, **variables):
        self._variables |= variables
        for name, value in variables.items():
            self.monkeypatch.setenv(name, value)

    def _choose_models(self):
        if _IS_RECORDING:
            self._cassette.unlink(missing_ok=True)
            Path(os.environ["KEDI_HOME"], "models").symlink_to(Path.home() / ".kedi" / "models")
        else:
            # The fake serves no model files, so nothing can be downloaded.
            self.export(HF_ENDPOINT=self.provider.url)
        self.export(KEDI_HOME=os.environ["KEDI_HOME"], **self.provider.env)
        if ON_EMBEDDED_MODEL in self.page.read_text(encoding="utf-8"):
            self.monkeypatch.delenv("KEDI_ADAPTER_MODEL")
            del self._variables["KEDI_ADAPTER_MODEL"]
            self.export(**self._recording())

    def _recording(self):
        return {"KEDI_CASSETTE": str(self._cassette), "KEDI_CASSETTE_MODE": "auto" if _IS_RECORDING else "replay"}

    def _check(self, block, place):
        way = self.ways_by_note.get(block.note) or _WAYS.get(block.language)
        assert way, f"{place}: no test runs this block"
        assert not _UNFAKED_MODEL.search(block.code), f"{place}: only OpenAI's ids lead to the fake provider"
        printed, errors = _Screen(), _Screen()
        with ExitStack() as around:
            if _CODING_AGENT.search(block.code):
                around.enter_context(self._sealed_agents(around))
            elif "model: local:" in block.code:
                around.enter_context(mock.patch.dict(os.environ, self._recording()))
            with redirect_stdout(printed), redirect_stderr(errors):
                try:
                    has_failed = bool(way(self, block.code.replace(_A2A_ADDRESS, self._address)))
                except Exception as error:
                    if block.note != "fails":
                        error.add_note(f"In the example at {place}")
                        raise
                    has_failed = True
                    print(f"{type(error).__name__}: {error}", file=sys.stderr)
        assert has_failed == (block.note == "fails"), f"{place}\n{printed.getvalue()}{errors.getvalue()}"
        got = (errors if has_failed else printed).getvalue()
        assert block.output is None or _shows(block.output, got), f"{place} gives:\n{got}"

    def _sealed_agents(self, stack):
        api = stack.enter_context(FakeAgentApis())
        api.script = _agents_reply
        home = Path(os.environ["KEDI_HOME"], f"home-{len(os.listdir(os.environ['KEDI_HOME']))}")
        return mock.patch.dict(os.environ, sealed_environment(home, api.url), clear=True)

    def _kedi(self, code):
        if self._kernel_name() == "kedi" and not _FILE_NAME.match(code):
            return self._cell(code)
        path = _saved(code, "example.kedi")
        return main(["parse", path] if _FILE_NAME.match(code) else [path])

    def python(self, code):
        if _FILE_NAME.match(code):
            compile(code, _saved(code), "exec")
        elif self._kernel_name():
            return self._cell(code)
        else:
            exec(compile(code, "<example>", "exec"), vars(self.module))

    def _kernel_name(self):
        cells = [block.code for block in self.blocks if block.language == "python"]
        if any(cell.startswith("%%python") for cell in cells):
            return "kedi"
        return "python3" if any(map(_MAGIC.search, cells)) else None

    def _cell(self, code):
        if self._kernel is None:
            self._kernel = self.enter_context(Kernel(self._kernel_name(), Path.cwd(), **self._variables))
        cell = self._kernel.run(code)
        if cell.reply["status"] != "ok":
            print(cell.error, file=sys.stderr)
            return True
        assert not cell.stream("stderr"), cell.stream("stderr")
        for output in cell.outputs:
            if USAGE_TYPE not in output.get("data", {}):
                print((output.get("text") or output.get("data", {}).get("text/plain", "")).rstrip("\n"))

    def _csv(self, code):
        Path("tickets.csv").write_text(code, encoding="utf-8")

    def _json(self, code):
        json.loads(code)

    def _text(self, code):
        """A picture of what a screen shows, unless it is a session in the REPL."""
        assert not _CODE_IN_TEXT.match(code), "this is code: give the block its language"
        if code.startswith("+++ "):
            typed = re.findall(r"^(?:\+\+\+|\.\.\.) ?(.*\n)", code, re.MULTILINE)
            with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO("".join(typed).encode()))):
                assert main(["--idle"]) == 0
            assert sys.stdout.getvalue() == re.sub(r"(?m)^(\+\+\+|\.\.\.).*\n", "", code)

    def _shell(self, code):
        return any(self._command(line) for line in code.replace("\\\n", "").splitlines())

    def _command(self, line):
        words, variables = shlex.split(line, comments=True), {}
        while words and re.match(r"[A-Z_]+=", words[0]):
            variables.update([words.pop(0).split("=", 1)])
        match words:
            case ["kedi", "a2a", "serve", *_]:
                self._serve(words)
            case ["kedi", *arguments]:
                with mock.patch.dict(os.environ, variables):
                    return main(arguments)
            case ["export", binding, *_]:
                name = binding.partition("=")[0]
                self.export(**{name: subprocess.check_output(["sh", "-c", f'{line}; printf %s "${name}"'], text=True)})
            case ["pytest", *_] | ["jupyter", "nbconvert", *_] | ["python", "-m", "kedi_kernel", *_]:
                return self._process(words, variables)
            case _:
                assert not words, f"no test knows the command {line!r}"

    def _process(self, words, variables):
        for word in words:
            if word.endswith(".ipynb"):
                self._kernel.save(word)
        # A replay has to do without the key and the model.
        left_out = self.provider.env if variables.get("KEDI_CASSETTE_MODE") == "replay" else ()
        environment = {name: value for name, value in os.environ.items() if name not in left_out}
        homes = dict.fromkeys(("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"), str(Path(".jupyter").resolve()))
        # Loading the plugins of every installed package would double the time.
        plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p kedi -p nbval"}
        ended = subprocess.run(words, env=environment | homes | plugins | variables, capture_output=True, text=True)
        print(ended.stdout, end="")
        print(ended.stderr, end="", file=sys.stderr)
        return ended.returncode

    def _serve(self, words):
        server = self.enter_context(subprocess.Popen([*words, "--port", "0"], stderr=subprocess.PIPE, text=True))
        self.callback(server.terminate)
        self._address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline())[0]


_WAYS = {
    "kedi": Reader._kedi,
    "python": Reader.python,
    "sh": Reader._shell,
    "csv": Reader._csv,
    "json": Reader._json,
    "text": Reader._text,
}


def _saved(code, name=None):
    path = Path(named[1] if (named := _FILE_NAME.match(code)) else name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(code, encoding="utf-8")
    return str(path)


def _shows(promised, got):
    """Spaces at the ends of lines do not count, and `...` stands for any text."""
    promised, got = (re.sub(r"(?m) +$", "", text).strip("\n") for text in (promised, got))
    return doctest.OutputChecker().check_output(promised, got, doctest.ELLIPSIS)


def _agents_reply(heard):
    schema = heard.tools.get("StructuredOutput", {}).get("input_schema")
    schema = schema or ((heard.body.get("text") or {}).get("format") or {}).get("schema")
    return sample_of(schema, "1", schema.get("$defs", {})) if schema and not heard.tool_results else "Done."
