from pathlib import Path

from tests.support.manual import BESIDE


def prepare(reader):
    Path("calls.jsonl").symlink_to(BESIDE / "getting-started.jsonl")
