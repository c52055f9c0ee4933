import sys

from kedi_lang.lsp.server import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
