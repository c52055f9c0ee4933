"""Tells Kedi where cells end in an IPython shell that uses `import kedi` without the extension."""

import sys

from kedi_lang.store.passes import follow_cells


def _cell_number() -> object:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell and shell.execution_count


follow_cells(_cell_number)
