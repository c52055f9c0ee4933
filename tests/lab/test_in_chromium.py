"""JupyterLab as a person uses it."""

import re
import subprocess

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output, new_raw_cell
from playwright.sync_api import expect

from kedi_kernel.display.usage import CellUsage
from kedi_lang.model.source import Source
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import parse_or_raise
from tests.support.examples import kedi_examples
from tests.support.fake_provider import KEY, Said
from tests.support.kernels import NBVAL, TIMEOUT
from tests.support.lab import painted
from tests.support.lab_grammar import disagreements, lab_nodes
from tests.support.programs import calling
from tests.support.syntax import EVERYTHING, covered

MARKUP = '<script>window.ran = true</script> <img src="x" onerror="window.ran = true"> **$5** or $6'
LOOK_ALIKES = r"""[pair] = `[x for x in "ab"]`  # not [here]
>> C# bar #12 is \[plain\], a < 5, [1, 2] and [größe: int] # nor [here]
[first] leads a row with [quoted: Literal["]", " # ["]] and <f(a\, b)>
## Heading with [title]
#[tag] `"[code]"`
###
[commented]
###
@auto(n):
  > auto:
    Return [verbatim].
```
print([fenced])
```
"""


def captures_in(editor):
    """The tinted stretches of each line, however many spans they are made of."""
    return editor.evaluate(
        """editor => [...editor.querySelectorAll(".cm-line")].flatMap((line) => {
            const walker = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
            let marked = "";
            while (walker.nextNode()) {
                marked += walker.currentNode.parentElement.closest(".kedi-capture") ? walker.currentNode.data : "\\n";
            }
            return marked.split("\\n").filter(Boolean);
        })"""
    )


def parsed_captures(text):
    return [
        covered(text, node.span.shifted(offset))
        for offset, statement in parse_or_raise(Source(text)).statements()
        for node in nodes.walk(statement)
        if isinstance(node, nodes.Capture)
    ]


def test_a_notebook_from_the_launcher_to_nbval(lab, endpoint):
    page, keys = lab.page, lab.page.keyboard
    card = page.locator('.jp-LauncherCard[data-category="Notebook"]', has_text="Kedi")
    expect(card.locator("img")).to_have_js_property("naturalWidth", 64)
    card.click()
    lab.wait_for_kernel()

    def type_cell(text):
        lab.cells.last.locator(".cm-content").click()
        keys.type(text)

    def add_cell():
        lab.command("notebook:insert-cell-below")

    type_cell("%kedi cassette calls.jsonl\n[destination] = Tiree")
    lab.run(0)
    add_cell()
    type_cell("[story] << Tell of `destination.upper()` and <")
    offers = page.locator(".jp-Completer:not(.lm-mod-hidden) .jp-Completer-match")
    keys.press("Tab")
    expect(offers).to_contain_text(["destination"])
    assert all(map(str.isidentifier, offers.all_text_contents())), "the menu holds scraps of the cell"
    keys.press("Escape")
    keys.type("desti")
    keys.press("Tab")
    expect(offers).to_have_text(["destination"])
    keys.press("Enter")
    keys.type(">")
    assert captures_in(lab.cells.nth(1)) == ["[story]"]
    assert painted(lab.cells.nth(1), "variable-2") == ["<destination>"]
    assert painted(lab.cells.nth(1), "property") == ["upper"]

    endpoint.script = lambda _: Said(pieces=[f"{MARKUP} ", *["and on "] * 600], pause=0.1)
    lab.start(1)
    output = lab.cells.nth(1).locator(".jp-OutputArea")
    expect(output).to_contain_text(f"{MARKUP} and on and on")
    expect(output.locator("img, script, strong, mjx-container")).to_have_count(0)
    lab.front.locator('[data-command="notebook:interrupt-kernel"]').first.click()
    expect(output).to_contain_text("KeyboardInterrupt")
    expect(output).to_contain_text(re.compile(r"and on …\s*\[The reply is cut here"))

    endpoint.script = lambda _: Said(pieces=[MARKUP, " The", " end."], pause=0.2)
    lab.run(1)
    expect(output.locator("table")).to_contain_text(f"{MARKUP} The end.")
    expect(output.locator(".kedi-usage")).to_contain_text("openai-chat:fake · 1 call · 20 tokens in, 5 out · ")
    add_cell()
    type_cell("= <story>")
    expect(lab.run(2)).to_contain_text(f"{MARKUP} The end.")
    expect(lab.front.locator(".jp-OutputArea").locator("img, script, strong, mjx-container")).to_have_count(0)
    assert page.evaluate("window.ran") is None

    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    saved = lab.server.folder / "Untitled.ipynb"
    assert KEY not in saved.read_text()
    assert nbformat.read(saved, 4).metadata.kernelspec.name == "kedi"
    asked = len(endpoint.requests)
    checked = subprocess.run(
        [*NBVAL, "-p", "no:cacheprovider", saved.name],
        cwd=saved.parent,
        env=lab.server.environment | {"KEDI_CASSETTE_MODE": "replay"},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0 and "3 passed" in checked.stdout, checked.stdout
    assert len(endpoint.requests) == asked


def test_only_a_code_cell_that_starts_with_the_magic_is_kedi(lab):
    kedi = "%%kedi -o out\n>> If it is [kind] or not, for `len(x)`"
    lab.open_notebook("mixed.ipynb", "python3", [kedi, "if [kind]: pass", new_markdown_cell(kedi), new_raw_cell(kedi)])
    magic, python, markdown, raw = (lab.cells.nth(index).locator(".cm-content") for index in range(4))
    lab.cells.nth(2).locator(".jp-RenderedMarkdown").dblclick()

    expect(magic).to_have_attribute("data-language", "kedi")
    assert (captures_in(magic), painted(magic, "keyword")) == (["[kind]"], ["%%kedi", ">>"])
    assert painted(magic, "builtin") == ["len"]
    expect(python).to_have_attribute("data-language", "python")
    assert painted(python, "keyword") == ["if", "pass"]
    expect(markdown).to_have_attribute("data-language", "markdown")
    assert [captures_in(editor) for editor in (python, markdown, raw)] == [[], [], []]

    python.click()
    lab.page.keyboard.press("Control+Home")
    lab.page.keyboard.type("%%kedi\n")
    expect(python).to_have_attribute("data-language", "kedi")
    lab.page.keyboard.press("Control+Home")
    lab.page.keyboard.press("Delete")
    expect(python).to_have_attribute("data-language", "python")


def test_a_file_has_kedi_and_python_colours(lab):
    lab.open("everything.kedi", EVERYTHING)
    editor = lab.front.locator(".cm-content")
    expect(editor.locator(".kedi-capture").first).to_be_visible()
    assert {">>", "> settings", "@test", "import", "return", "assert"} <= set(painted(editor, "keyword"))
    assert {"Berth", "moor", "pilot", "fee"} <= set(painted(editor, "def"))
    assert {"float", "Literal", "range"} <= set(painted(editor, "builtin"))
    assert {"endpoint", "temperature"} <= set(painted(editor, "property"))
    assert painted(editor, "comment") == [
        *("# Every construct of the language", "# the prelude", "# as painted"),
        *("###", "Finds a berth.", "###"),
    ]


@pytest.mark.parametrize("name", ["plain", "look-alikes"])
def test_captures_are_those_that_the_parser_finds(lab, name):
    text = LOOK_ALIKES if name == "look-alikes" else EVERYTHING.replace("[poem] <<", "[poem] =")
    lab.open(f"{name}.kedi", text)
    expect(lab.front.locator(".kedi-capture").first).to_be_visible()
    assert captures_in(lab.front) == parsed_captures(text)


@pytest.mark.parametrize(
    ("name", "text", "role", "pieces"),
    [
        ("python-cell", "%%python\nif [x]: pass", "keyword", ["%%python", "if", "pass"]),
        ("other-magic", "%%bash\n>> if [x]", "keyword", ["%%bash"]),
        ("line-magic", "%pip install x\n>> Up by\n%5 or so", "keyword", ["%pip", ">>"]),
        ("open-fence", "@f():\n  ```\n  while 1:\n    pass\n= if", "keyword", ["@", "while", "pass", "="]),
        ("open-bracket", "~Stop(name,\n>> Go to <port>", "variable-2", ["<port>"]),
    ],
)
def test_magics_and_unfinished_lines(lab, name, text, role, pieces):
    lab.open(f"{name}.kedi", text)
    expect(lab.front.locator(".cm-content")).to_have_attribute("data-language", "kedi")
    assert painted(lab.front, role) == pieces


def test_new_lines_are_indented_below_headers_only(lab):
    lab.open("typed.kedi", "")
    expect(lab.front.locator(".cm-content")).to_have_attribute("data-language", "kedi")
    lab.front.locator(".cm-content").click()
    lab.page.keyboard.type("@f(x):\n>> Read this:\n> if: it rains\n```\nif x:\npass")
    lab.page.keyboard.press("Control+/")
    assert lab.front.locator(".cm-line").all_text_contents() == [
        "@f(x):",
        "    >> Read this:",
        "    > if: it rains",
        "        ```",
        "        if x:",
        "            # pass",
    ]


TYPED = """\
@f(x):  # a remark
    > if: `x`:  # outer
        > if: `x > 1`:
            = a
        > else:
            > system: Answer like this:
            = b
    > else:
        > loop [n]: `x`:
            ```
            try:  # a remark
                n = [
                    1,
                ]
            except OSError:
                if n:
                    pass
                else:
                    pass
            ```
        > map:
            > agent: a2a:
                auth:  # a remark
                    scheme: bearer"""
TYPED_SUITE = """\
@test: f:
    > case: one:  # a remark
        `assert f(1)`
    > case: two:
        `assert f(2)`"""
TYPED_TYPE = """\
~Stop(
    name,
)"""


@pytest.mark.parametrize(("kernel", "heading"), [("kedi", ""), ("python3", "%%kedi\n")])
def test_lines_find_their_indentation_as_they_are_typed(lab, kernel, heading):
    texts = [TYPED, TYPED_SUITE, TYPED_TYPE]
    lab.open_notebook(f"typed-{kernel}.ipynb", kernel, [heading] * len(texts))
    for index, text in enumerate(texts):
        editor = lab.cells.nth(index).locator(".cm-content")
        expect(editor).to_have_attribute("data-language", "kedi")
        editor.click()
        lab.page.keyboard.press("Control+End")
        for number, line in enumerate(text.split("\n")):
            if number:
                lab.page.keyboard.press("Enter")
            # A line moves when its colon is typed.
            for piece in re.findall("[^:]*:|[^:]+", line.strip()):
                lab.page.keyboard.insert_text(piece)
        assert "\n".join(editor.locator(".cm-line").all_text_contents()) == heading + text


def test_the_grammar_agrees_with_the_parser_on_every_example(lab):
    lab.open("grammar.kedi", "= x")
    expect(lab.front.locator(".cm-content")).to_have_attribute("data-language", "kedi")
    examples = kedi_examples() | {"look-alikes": LOOK_ALIKES, "typed": f"{TYPED}\n{TYPED_SUITE}\n{TYPED_TYPE}"}
    found = lab_nodes(lab.page, list(examples.values()))
    assert len(examples) > 50
    assert [
        f"{place}: {fault}"
        for (place, text), drawn in zip(examples.items(), found, strict=True)
        for fault in disagreements(text, drawn)
    ] == []


@pytest.mark.parametrize("kernel", ["kedi", "python3"])
def test_stale_marks(lab, endpoint, kernel):
    kedi, python = ("", "%%python\n") if kernel == "kedi" else ("%%kedi\n", "")
    triage = f"{kedi}@triage(text) -> str:\n  >> <text> is for [team].\n  = <team>"
    cells = [
        "%load_ext kedi\n" * (kernel != "kedi") + f"{python}table = {{'text': ['late', 'broken']}}",
        triage,
        f"{python}table['<b>team'] = list(triage.map(table['text']))",
        f"{python}len(table['text'])",
        f"{python}print(*table['<b>team'])",
        "%kedi stale",
    ]
    endpoint.script = lambda request: {"team": "sales" if "meant for" in request.prompt else "support"}
    lab.open_notebook(f"stale-{kernel}.ipynb", kernel, cells)

    def shows(*reasons):
        expect(lab.front.locator(".kedi-stale-mark")).to_have_text([f"Stale: {reason}" for reason in reasons])
        expect(lab.front.locator(".kedi-run-stale")).to_be_visible(visible=bool(reasons))

    def edit_procedure(text):
        lab.cells.nth(1).locator(".cm-content").fill(text)
        lab.run(1)

    lab.command("notebook:run-all-cells")
    expect(lab.cells.nth(5)).to_contain_text("No cell is stale.")
    asked = len(endpoint.requests)
    edit_procedure(triage.replace("is for", "is meant for"))
    marks = "triage changed in cell [7]", "it uses table['<b>team'] from cell [3], which is stale"
    shows(*marks)
    assert [cell.locator(".kedi-stale-mark").count() for cell in lab.cells.all()] == [0, 0, 1, 0, 1, 0]

    if kernel == "kedi":
        lab.reload()
        shows(*marks)
    assert len(endpoint.requests) == asked
    lab.front.locator(".kedi-run-stale").click()
    expect(lab.cells.nth(4).locator(".jp-OutputArea")).to_contain_text("sales sales")
    shows()
    expect(lab.cells.locator(".jp-InputPrompt")).to_have_text([f"[{count}]:" for count in (1, 7, 8, 4, 9, 6)])

    if kernel == "python3":
        lab.cells.nth(1).locator(".jp-InputPrompt").click()
        lab.command("notebook:delete-cell")
        shows("triage came from a cell that has been deleted", marks[1].replace("[3]", "[8]"))
        lab.command("notebook:undo-cell-action")
        shows()
        lab.page.evaluate("jupyterapp.shell.currentWidget.content.moveCell(1, 5)")
        lab.cells.last.locator(".cm-content").fill(triage)
        lab.run(5)
        shows("triage changed in cell [10]", marks[1].replace("[3]", "[8]"))
        lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        shows()


TOOLS = """\
> adapter: pydantic
@erase(name):
  `open("erased.txt", "a", encoding="utf-8").write(name + " ")`
  = gone
> use: erase
@tidy(name):
  [said] << <name>
  = <said>"""


def answer(box, text):
    box.locator("input").fill(text)
    box.locator("input").press("Enter")


def test_only_the_box_of_a_call_approves_it(lab, endpoint):
    """JupyterLab leaves the box of an interrupted cell open, and sends its answer to the kernel."""
    endpoint.script = lambda asked: calling(("erase", {"name": asked.prompt}))(asked)
    erased = lab.server.folder / "erased.txt"
    erased.write_text("")
    cells = [TOOLS, "= <tidy(draft)>", "= <tidy(thèse)>", "= `tidy.map(list('abcdef'))`"]
    lab.open_notebook("approvals.ipynb", "kedi", cells)
    lab.run(0)
    old, new, table = (lab.cells.nth(index).locator(".jp-Stdin") for index in (1, 2, 3))

    lab.start(1)
    # The first call imports the adapter's framework.
    expect(old).to_contain_text("draft", timeout=TIMEOUT * 1000)
    lab.command("notebook:interrupt-kernel")
    expect(lab.cells.nth(1)).to_contain_text("KeyboardInterrupt")
    lab.start(2)
    expect(new).to_contain_text("thèse")
    answer(old, "y")
    expect(again := new.filter(has_text="does not count")).to_contain_text("thèse")
    assert erased.read_text() == ""
    answer(again, "ok")
    answer(new.filter(has_text="Please answer"), "y")
    expect(lab.cells.nth(2).locator(".jp-InputPrompt")).not_to_contain_text("*")
    assert erased.read_text(encoding="utf-8") == "thèse "

    lab.start(3)
    expect(table).to_contain_text("for row")
    answer(table, "always")
    expect(lab.cells.nth(3)).to_contain_text("['gone', 'gone', 'gone', 'gone', 'gone', 'gone']")
    expect(table).to_have_count(0)


def test_usage_lines_of_a_notebook_that_is_not_trusted(lab):
    paid = CellUsage({"a", "b"}, 1200, 200, 3, 41200, 370, 0.000084, 0, 75.4, [MARKUP])
    replayed = CellUsage({"a"}, 1, 1, began=0, ended=0.01)
    unpriced = CellUsage({"a"}, 2, 0, 0, 7, 1, None, 0, 1.5)
    reused = CellUsage({"a"}, 100, 100, began=0, ended=0.01, reused=99)
    later = {"kedi": unpriced.metadata()["kedi"] | {"version": 2}}
    shown = [(usage.bundle(), usage.metadata()) for usage in (paid, replayed, reused, unpriced)]
    shown += [(unpriced.bundle(), later), (unpriced.bundle(), {})]
    outputs = [new_output("display_data", data, metadata=metadata) for data, metadata in shown]
    lab.open_notebook("usage.ipynb", "kedi", [new_code_cell(outputs=outputs)])

    expect(lab.front.locator(".kedi-usage")).to_have_text(
        [
            "a, b · 1,203 calls · 200 replayed · 3 failed · 41,200 tokens in, 370 out · $0.000084 · 75 s",
            "a · 1 call · replayed · 0.01 s",
            "a · 100 calls · 1 replayed · 99 reused · 0.01 s",
            "a · 2 calls · 7 tokens in, 1 out · 1.50 s",
            "a · 2 calls",
            "a · 2 calls",
        ]
    )
    expect(lab.front.locator(".kedi-warning")).to_have_text(MARKUP)
