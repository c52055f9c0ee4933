"""The language server: the parser and the analysis, behind the Language Server Protocol."""
