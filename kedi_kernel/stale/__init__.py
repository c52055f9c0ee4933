"""Which cells ran with a procedure, type, directive or variable that has changed since."""

import sys

from kedi_lang.model.errors import ConfigurationError


def stale() -> list[int]:
    """The execution counts of the notebook's stale cells, in the order in which to run them."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not ((extension := getattr(shell, "kedi", None)) and extension.is_attached):
        raise ConfigurationError("Kedi follows no notebook here", hint="In a notebook, run %load_ext kedi first.")
    return [one.number for one in extension.notebook.tracker.stale()]
