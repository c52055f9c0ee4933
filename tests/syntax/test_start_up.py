import os
import subprocess
import sys

SCRIPT = """
import sys
import kedi_lang.syntax.directives, kedi_lang.syntax.nodes
from kedi_lang.model.source import Source
from kedi_lang.syntax.parser import parse_or_raise
assert not {"lark", "pygments", "packaging"} & sys.modules.keys()
parse_or_raise(Source("> show: <a>"))
"""


def parse_in_a_new_process(cache_home):
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache_home)}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_tables_are_saved_reused_and_repaired(tmp_path):
    parse_in_a_new_process(tmp_path)
    [tables] = (tmp_path / "kedi").iterdir()
    saved = tables.stat()
    parse_in_a_new_process(tmp_path)
    assert tables.stat().st_mtime_ns == saved.st_mtime_ns
    tables.write_bytes(tables.read_bytes()[:500])
    parse_in_a_new_process(tmp_path)
    assert tables.stat().st_size > 500


def test_a_folder_that_others_can_write_is_not_used(tmp_path):
    (tmp_path / "kedi").mkdir()
    (tmp_path / "kedi").chmod(0o777)
    parse_in_a_new_process(tmp_path)
    assert list((tmp_path / "kedi").iterdir()) == []


def test_parsing_needs_no_cache_folder(tmp_path):
    (tmp_path / "file").touch()
    parse_in_a_new_process(tmp_path / "file")
