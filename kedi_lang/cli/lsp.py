"""`kedi lsp`."""

from kedi_lang.lsp import server


def main(words: list[str]) -> int:
    return server.main(words, "kedi lsp")
