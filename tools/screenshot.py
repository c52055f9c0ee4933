"""Takes the README's screenshot: real JupyterLab, with the embedded model's answers from the tour's cassette.

python -m tools.screenshot
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.embedded import SMALL_MODEL
from tests.support.lab import OFFLINE_FLAGS, Lab, LabServer

ROOT = Path(__file__).parents[1]
CELLS = [
    f"""\
%kedi cassette tour.jsonl --replay
> model: {SMALL_MODEL}
~Order(customer, quantity: int, item)

@read_order(message) -> Order:
  >> Message: <message>
  The order in this message is [order: Order].
  = `order`""",
    """\
[inbox] = `["Amara Okafor ordered 25 kettles.", "Li Wei ordered 40 notebooks.", "Sofia Rossi wants 2 lamps."]`
= `read_order.map(inbox)`""",
    "[review] = The soup was cold and the waiter was rude.",
    '>> The review "<review>" is [mood: Literal["positive", "negative"]].',
]
EDITED_REVIEW = "[review] = The soup was hot and the waiter was kind."


def main() -> None:
    with tempfile.TemporaryDirectory() as home, LabServer(Path(home)) as server, sync_playwright() as playwright:
        shutil.copy(ROOT / "notebooks/cassettes/tour.jsonl", server.folder)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        lab = Lab(browser.new_page(viewport={"width": 1120, "height": 750}, device_scale_factor=2), server)
        lab.command("application:toggle-left-area")
        lab.open_notebook("orders.ipynb", "kedi", CELLS)
        for index in range(len(CELLS)):
            expect(lab.run(index)).not_to_contain_text("Error")
        lab.cells.nth(2).locator(".cm-content").fill(EDITED_REVIEW)
        lab.run(2)
        expect(lab.front.locator(".kedi-stale-mark")).to_be_visible()
        lab.page.locator("#jp-main-dock-panel").screenshot(path=ROOT / "docs/images/notebook.png")


if __name__ == "__main__":
    main()
