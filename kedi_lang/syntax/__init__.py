"""The grammar, the syntax tree and the incremental parser."""
