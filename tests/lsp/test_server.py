"""The server as a process, driven over stdio by the client of pygls."""

import asyncio
import sys
from collections import defaultdict

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

TIDES = """\
~Tide(height: float)
@forecast(port, days: int = `1`) -> Tide:
  ###
  Asks about ![a](port).
  ###
  >> In <port> after <days> days: [tide: Tide]
  = `tide`
> export:
  forecast
  Tide
"""
MAIN = """\
> import: tides:
  forecast
> show: 😀 forecast <forecast(Cork)> `forecast(port="Bray")`
"""


class Editor:
    def __init__(self, runner, folder):
        self.folder, self._runner = folder, runner
        self.client = LanguageClient("tests", "1")
        self._published = defaultdict(asyncio.Queue)
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self._published[params.uri].put_nowait(params)
        )
        self.versions = {}

    def wait(self, start):
        async def started():
            answer = start()
            return answer and await asyncio.wait_for(answer, 60)

        return self._runner.run(started())

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def write(self, name, text):
        uri, version = self.uri(name), self.versions.get(name, 0) + 1
        self.versions[name] = version
        if version == 1:
            params = lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "kedi", 1, text))
            return self.wait(lambda: self.client.text_document_did_open(params))
        change = lsp.TextDocumentContentChangeWholeDocument(text)
        params = lsp.DidChangeTextDocumentParams(lsp.VersionedTextDocumentIdentifier(version, uri), [change])
        return self.wait(lambda: self.client.text_document_did_change(params))

    def close(self, name):
        del self.versions[name]
        self.wait(lambda: self.client.text_document_did_close(lsp.DidCloseTextDocumentParams(self.document(name))))
        assert self.diagnostics(name) == []

    def diagnostics(self, name):
        while (params := self.wait(self._published[self.uri(name)].get)).version != self.versions.get(name):
            pass
        return list(params.diagnostics)

    def document(self, name):
        return lsp.TextDocumentIdentifier(self.uri(name))

    def ask(self, method, name, *position, **more):
        place = {"position": lsp.Position(*position)} if position else {}
        params = lsp.METHOD_TO_TYPES[f"textDocument/{method}"][2](text_document=self.document(name), **place, **more)
        return self.wait(lambda: self.client.protocol.send_request_async(f"textDocument/{method}", params))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with asyncio.Runner() as runner:
        editor = Editor(runner, tmp_path_factory.mktemp("a project").resolve())
        client = editor.client
        editor.wait(lambda: client.start_io(sys.executable, "-m", "kedi.lsp.server", cwd=editor.folder))
        try:
            params = lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=editor.folder.as_uri())
            editor.capabilities = editor.wait(lambda: client.initialize_async(params)).capabilities
            yield editor
        finally:
            editor.wait(lambda: client.shutdown_async(None))
            editor.wait(lambda: client.exit(None))
            editor.wait(client.stop)


@pytest.fixture
def editor(started):
    (started.folder / "tides.kedi").write_text(TIDES)
    (started.folder / "other.kedi").write_text("> import: tides\n@f(forecast):\n  = <forecast>\n= <forecast(a)>")
    started.write("main.kedi", MAIN)
    yield started
    for name in list(started.versions):
        started.close(name)


def test_diagnostics_follow_the_text_and_nothing_runs(editor):
    assert editor.diagnostics("main.kedi") == []
    editor.write(
        "main.kedi", "`open('ran', 'w')`\r\n> show: a\u2028b\r\n> adapter: direct\r\n> requires: mcp\r\n= 😀 <x>"
    )
    unmet, unknown = editor.diagnostics("main.kedi")
    assert (unmet.severity, str(unmet.range)) == (lsp.DiagnosticSeverity.Error, "3:12-3:15")
    assert unmet.message.startswith("direct lacks the capability mcp\nThese backends have it: pydantic")
    assert (unknown.severity, str(unknown.range)) == (lsp.DiagnosticSeverity.Warning, "4:6-4:7")
    assert not (editor.folder / "ran").exists()


def test_an_unsaved_module_reaches_its_importers(editor):
    assert editor.diagnostics("main.kedi") == []
    editor.write("tides.kedi", TIDES.replace("  forecast\n", ""))
    (fault,) = editor.diagnostics("main.kedi")
    assert fault.message.startswith("tides does not export forecast")


def test_completion(editor):
    assert not {":", "`"} & set(editor.capabilities.completion_provider.trigger_characters)
    editor.write("untitled:1", "> import: tides\n>> 😀 <fo\n>")
    (item,) = editor.ask("completion", "untitled:1", 1, 9)
    assert (item.label, str(item.text_edit.range), item.kind) == (
        "forecast",
        "1:7-1:9",
        lsp.CompletionItemKind.Function,
    )
    assert {item.label: item.text_edit.new_text for item in editor.ask("completion", "untitled:1", 2, 99)}[
        "model"
    ] == " model: "


def test_hover_and_signature_help(editor):
    header = "@forecast(port, days: int = `1`) -> Tide"
    assert (
        editor.ask("hover", "main.kedi", 2, 23).contents.value
        == f"```kedi\n{header}\n```\nAsks about \\!\\[a\\](port)."
    )
    assert editor.ask("hover", "main.kedi", 2, 13) is None
    editor.write("main.kedi", MAIN + "= <forecast(a, ")
    found = editor.ask("signatureHelp", "main.kedi", 3, 15)
    assert header[slice(*found.signatures[0].parameters[found.active_parameter].label)] == "days: int = `1`"


def test_definition_and_references_cross_imports(editor):
    def places(*locations):
        return sorted(f"{location.uri.rpartition('/')[2]} {location.range.start}" for location in locations)

    assert places(editor.ask("definition", "main.kedi", 2, 23)) == ["tides.kedi 1:1"]
    assert places(editor.ask("definition", "main.kedi", 0, 12)) == ["tides.kedi 0:0"]
    assert places(*editor.ask("references", "main.kedi", 1, 4, context=lsp.ReferenceContext(False))) == [
        "main.kedi 1:2",
        "main.kedi 2:21",
        "main.kedi 2:38",
        "other.kedi 3:3",
        "tides.kedi 8:2",
    ]


def test_renaming_a_parameter_renames_its_keyword_in_other_files(editor):
    editor.write("tides.kedi", TIDES)
    changes = editor.ask("rename", "tides.kedi", 1, 11, new_name="harbour").changes
    assert {uri: [f"{edit.range} {edit.new_text}" for edit in edits] for uri, edits in changes.items()} == {
        editor.uri("tides.kedi"): ["1:10-1:14 harbour", "5:9-5:13 harbour"],
        editor.uri("main.kedi"): ["2:47-2:51 harbour"],
    }


@pytest.mark.parametrize(
    ("text", "position", "name", "reason"),
    [
        (TIDES, (1, 11), "days", "days already means something else"),
        ("[a] = x\n= `len(a)`", (0, 1), "len", "len already means something else"),
        (TIDES, (1, 11), "two words", "cannot be a name"),
        (TIDES, (0, 7), "level", "is a field"),
        ("[a] = x\n= <a> <", (0, 1), "class", "cannot be a name"),
        ("[a] = x\n= <a> `", (0, 1), "b", "syntax error on line 2"),
        ("> import: filesystem\n> use: readonlyfs", (1, 9), "b", "built-in module"),
    ],
)
def test_a_rename_that_could_change_the_program_is_refused(editor, text, position, name, reason):
    editor.write("tides.kedi", text)
    with pytest.raises(JsonRpcException, match=reason):
        editor.ask("rename", "tides.kedi", *position, new_name=name)


def test_document_symbols_survive_a_broken_block(editor):
    def tree(symbols):
        return {symbol.name: tree(symbol.children or ()) for symbol in symbols}

    editor.write("tides.kedi", TIDES.replace("= `tide`", "= `") + "@test: forecast:\n  > case: calm:\n    `1`")
    assert tree(editor.ask("documentSymbol", "tides.kedi")) == {
        "Tide": {"height": {}},
        "forecast": {"tide": {}},
        "@test: forecast": {"case: calm": {}},
    }


def test_semantic_tokens_tell_what_each_name_is(editor):
    editor.write("tides.kedi", text := TIDES.replace("In <", "😀 <"))
    data, kinds = editor.ask("semanticTokens/full", "tides.kedi").data, editor.capabilities.semantic_tokens_provider
    lines, line, column, tokens = [line.encode("utf-16-le") for line in text.split("\n")], 0, 0, []
    for down, right, length, kind, _ in zip(*[iter(data)] * 5, strict=True):
        line, column = line + down, right + (0 if down else column)
        word = lines[line][2 * column : 2 * (column + length)].decode("utf-16-le")
        tokens.append((line, word, kinds.legend.token_types[kind]))
    assert [token[1:] for token in tokens if token[0] == 5] == [
        (">>", "keyword"),
        ("port", "parameter"),
        ("days", "parameter"),
        ("tide", "variable"),
        ("Tide", "type"),
    ]
    assert {(0, "height", "property"), (4, "  ###", "comment"), (6, "tide", "variable")} <= set(tokens)
