"""The Kedi language, free of any notebook code. The public names are in `kedi`."""

from kedi_lang import moved

moved.install()
