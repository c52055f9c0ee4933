"""A notebook that JupyterLab exports to HTML, with default options, reads as it did in JupyterLab."""

import re

from nbformat.v4 import new_code_cell, new_output

from tests.support.fake_provider import Said, made_up

MARKUP = '<img src="x" onerror="window.ran = true"> **$5** or $6'
CELLS = [
    "%load_ext kedi",
    "%%kedi\n> model: openai-chat:gpt-4o-mini\nGive a forecast.",
    "%%kedi\n@mood(unread):\n  >> The mood is [mood].\n  = <mood>\n= `mood.map(['sun', 'fog'])`",
]
RELEASED = {"version": 1, "models": ["a"], "calls": 2, "replayed": 0, "failed": 0, "warnings": [MARKUP]}
RELEASED |= {"input_tokens": 1200, "output_tokens": 7, "cost": 0.000288, "seconds": 1.25}


def outputs_of(page):
    shown = page.locator(".jp-OutputArea-output").all_inner_texts()
    return [" ".join(text.split()) for text in shown if text.strip()]


def test_an_export_reads_like_the_notebook(lab, endpoint):
    endpoint.latency = 0.4
    endpoint.script = lambda request: made_up(request) if request.schema else Said(pieces=[MARKUP, " Fair."], pause=0.3)
    data = {"text/plain": "a · 2 calls", "application/vnd.kedi.usage+json": {"version": 1}}
    released = new_code_cell(outputs=[new_output("display_data", data, metadata={"kedi": RELEASED})])
    lab.open_notebook("voyage.ipynb", "python3", [*CELLS, released])
    for index in range(len(CELLS)):
        lab.run(index)
    endpoint.latency = 0
    lab.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    assert '"data": {}' in (lab.server.folder / "voyage.ipynb").read_text(), "no live display was saved"

    with lab.page.context.browser.new_page() as export:
        export.goto(f"{lab.server.url}nbconvert/html/voyage.ipynb?token={lab.server.token}")
        reply, usage, caution, *_ = shown = outputs_of(export)
        assert shown == outputs_of(lab.front)
        assert (reply, caution[:8]) == (f"{MARKUP} Fair.", "Warning:")
        assert re.fullmatch(r"openai-chat:gpt-4o-mini · 1 call · 20 tokens in, 5 out · \$0\.0000060 · [\d.]+ s", usage)
        assert export.locator(".jp-OutputArea-child").count() == len(shown)
        assert export.locator(".jp-OutputArea img, .highlight .err").count() == 0
        assert {"> model", ">>"} <= set(export.locator(".highlight .k").all_text_contents())
    assert "not able to be represented" not in (lab.server.home / "server.log").read_text()
