"""Drives a program's subagents from Python."""

import asyncio

from kedi.lang import compile_program, parse_program


def as_lead(source, use, **limits):
    """Gives `use` the subagents of the profile `lead`."""

    async def main():
        runtime = compile_program(parse_program(source), **limits)
        try:
            async with runtime.subagents(parent="lead") as agents:
                return await use(agents)
        finally:
            await runtime.aclose()

    return asyncio.run(main())
