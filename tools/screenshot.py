"""Takes the README's screenshot: real JupyterLab, with answers from the embedded model.

python -m tools.screenshot
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.embedded import SMALL_MODEL, install_small_model
from tests.support.lab import OFFLINE_FLAGS, Lab, LabServer

PICTURE = Path(__file__).parents[1] / "docs/images/notebook.png"
CELLS = [
    f"""\
> model: {SMALL_MODEL}
[review] = The soup was cold and the waiter was rude.
>> The review "<review>" is [mood: Literal["positive", "negative"]].""",
    """\
~Order(customer, item, quantity: int)

@read_order(message) -> Order:
  >> Message: <message>
  The order in this message is [order: Order].
  = `order`""",
    """\
[inbox] = `["Tomas Berg ordered 12 candles.", "Li Wei ordered 40 notebooks.", "Sofia Rossi wants 2 lamps."]`
= `read_order.map(inbox)`""",
]


def main() -> None:
    with tempfile.TemporaryDirectory() as home, LabServer(Path(home)) as server, sync_playwright() as playwright:
        install_small_model(server.environment["KEDI_HOME"])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        lab = Lab(browser.new_page(viewport={"width": 1090, "height": 660}, device_scale_factor=2), server)
        lab.command("application:toggle-left-area")
        lab.open_notebook("orders.ipynb", "kedi", CELLS)
        for index in range(len(CELLS)):
            lab.run(index)
        lab.cells.nth(1).locator(".jp-InputPrompt").click()
        lab.page.locator("#jp-main-dock-panel").screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
