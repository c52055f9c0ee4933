"""`kedi.review` by keyboard, in both kernels."""

import csv
import json

import psutil
from playwright.sync_api import expect

from tests.support.fake_provider import sure

MARKUP = '<img src="x" onerror="window.ran = true"> **$5** or $6'
TRIAGE = """[teams: dict] = `{"billing": "Charges and refunds", "tech": "Faults", "sales": "Quotes"}`
@triage(ticket):
  >> <ticket> is for [team: Literal[`teams`]].
  = <team>
"""
ORDERS = """%%kedi
~Order(item: str, count: int, gift: bool, tags: list[Literal["new", "used", "boxed"]])
@order(text) -> Order:
  >> <text> orders [order: Order].
  = `order`
"""


def labels_in(lab, name):
    with (lab.server.folder / name).open(encoding="utf-8-sig", newline="") as file:
        return [line["expected"] for line in csv.DictReader(file)]


def press(lab, keys, until):
    for key in keys.split():
        lab.page.keyboard.press(key)
    expect(lab.front.locator(".kedi-review-root")).to_contain_text(until)


def test_choices_and_a_killed_kernel(lab, endpoint):
    endpoint.script = lambda request: sure(float(request.prompt.split()[0]), team="tech")
    tickets = ["0.9 last", f"0.4 {MARKUP}", "0.5 second", "0.6 third", "0.7 fourth"]
    review = f"```\nimport os, pathlib, kedi\npathlib.Path('pid').write_text(str(os.getpid()))\n```\n{TRIAGE}"
    lab.open_notebook("teams.ipynb", "kedi", [f"{review}= `kedi.review(triage, {tickets}, 'teams.csv')`"])
    shown = lab.run(0)
    expect(shown.locator(".kedi-review-cell")).to_have_text(tickets[1])
    expect(shown.locator("[aria-selected=true]")).to_contain_text("techmodelFaults")
    shown.locator(".kedi-review-cell").click()
    press(lab, "Enter", "0.5 second")
    press(lab, "1", "0.6 third")
    press(lab, "s a Enter", "0.7 fourth")
    press(lab, "PageUp", "confidence 60% · decided")
    press(lab, "ArrowUp ArrowUp Enter", "0.7 fourth")

    psutil.Process(int((lab.server.folder / "pid").read_text())).kill()
    assert labels_in(lab, "teams.csv") == ["tech", "billing", "billing"]
    lab.page.locator(".jp-Dialog .jp-mod-accept").click()
    lab.wait_for_kernel()
    shown.locator(".kedi-review-cell").click()
    press(lab, "Enter", "the kernel has not answered")

    lab.start(0)
    expect(shown.locator(".kedi-review-status")).to_have_text("")
    expect(shown).to_contain_text("3 of 5 saved in teams.csv")
    shown.locator(".kedi-review-cell").click()
    press(lab, "ArrowRight", "0.9 last")
    press(lab, "3", "1 skipped")
    press(lab, "Enter", "0.7 fourth")
    press(lab, "Enter", "Every row is decided")
    assert labels_in(lab, "teams.csv") == ["tech", "billing", "billing", "sales", "tech"]
    assert (len(endpoint.requests), lab.cells.count(), lab.page.evaluate("window.ran")) == (5, 1, None)


def test_a_record_of_text_a_number_a_boolean_and_many_choices(lab, endpoint):
    endpoint.script = lambda request: sure(0.5, order={"item": "pen", "count": 2, "gift": False, "tags": ["new"]})
    review = "import kedi\nkedi.review(order, ['Two pens', 'Ink'], 'orders.csv')"
    lab.open_notebook("orders.ipynb", "python3", ["%load_ext kedi", ORDERS, review])
    lab.run(0), lab.run(1)
    lab.run(2).locator(".kedi-review-cell").click()
    press(
        lab, "Control+a = a Shift+Enter b Tab Control+a x Tab y Tab Space ArrowDown Space 3 Enter", "count must be int"
    )
    press(lab, "Shift+Tab Shift+Tab Control+a 7 Enter", "Ink")
    press(lab, "Enter", "Every row is decided")
    press(lab, "PageUp", "Row 2 of 2")
    press(lab, "Alt+Backspace", "1 of 2 saved")
    corrected = {"item": "=a\nb", "count": 7, "gift": True, "tags": ["used", "boxed"]}
    assert list(map(json.loads, labels_in(lab, "orders.csv"))) == [corrected]
    lab.page.keyboard.press("Escape")
    lab.page.keyboard.press("b")
    expect(lab.cells).to_have_count(4)
