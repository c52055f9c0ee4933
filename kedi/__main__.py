import sys

from kedi_lang.cli import main

sys.exit(main())
