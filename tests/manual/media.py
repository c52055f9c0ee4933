import shutil

from tests.support.manual import BESIDE


def prepare(reader):
    shutil.copy(BESIDE / "invoice.png", ".")
