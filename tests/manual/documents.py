import re
import shutil

from tests.support.manual import ROOT


def prepare(reader):
    reader.provider.script = _items_on_the_page
    shutil.copytree(ROOT / "notebooks" / "invoices", "invoices")


def _items_on_the_page(request):
    lines = re.finditer(r"^([A-Za-z ]+) \d+ \S+ \$([\d.]+)$", request.prompt, re.MULTILINE)
    amounts = {line[1]: {"quote": line[0].lower(), "value": float(line[2])} for line in lines}
    return {"items": [{"description": name, "amount": amount} for name, amount in amounts.items()]}
