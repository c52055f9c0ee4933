"""Parse and run a program directly."""

from kedi_lang.api.programs import KediRuntime, compile_program, parse_program

__all__ = ["KediRuntime", "compile_program", "parse_program"]
