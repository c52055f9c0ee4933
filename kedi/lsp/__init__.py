"""`python -m kedi.lsp.server` starts the language server."""
