"""Words the requests for generated code, and turns the replies into Kedi source."""

from __future__ import annotations

import ast
import re
import textwrap

from kedi_lang.runtime.origin import Origin
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.scope import Scope
from kedi_lang.syntax import nodes

_HEADER_END = re.compile(r":\s*(#.*)?$")


def header_of(definition: nodes.ProcedureDefinition, origin: Origin) -> str:
    last = max(
        node.span.end_line for node in [definition.name, *definition.parameters, *filter(None, [definition.returns])]
    )
    lines, start, end = origin.source.lines, origin.offset + definition.span.line - 1, origin.offset + last
    while end < len(lines) and not _HEADER_END.search(lines[end - 1]):
        end += 1
    return "\n".join(lines[start:end]).strip()


def briefing(procedure: Procedure, specification: str, scope: Scope) -> str:
    origin, visible = procedure.definition.origin, scope.visible()
    prelude = origin.top.prelude
    types = [
        f"class {name}(BaseModel): " + "; ".join(f"{field.name}: {field.check!r}" for field in kind.__kedi_fields__)
        for name, kind in visible.items()
        if isinstance(kind, type) and hasattr(kind, "__kedi_fields__")
    ]
    others = [
        _stub(value) for name, value in visible.items() if isinstance(value, Procedure) and name != procedure.__name__
    ]
    context = "\n".join(filter(None, [prelude, *types, *others]))
    defined = f"These are defined already:\n```python\n{context}\n```\n\n" if context else ""
    return f"{defined}The Python function\n```python\n{_stub(procedure)}\n```\nmust do this:\n{specification}\n\n"


def _stub(procedure: Procedure) -> str:
    body = repr(procedure.__doc__) if procedure.__doc__ else "..."
    return f"def {procedure.header.removeprefix('@').replace('`', '')}:\n    {body}"


def cases_from(code: str, name: str) -> dict[str, str]:
    """The body of each test function, below the code's other statements. Raises `ValueError` or `SyntaxError`."""
    tree = ast.parse(code)
    tests = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name.startswith("test")]
    if not tests or any(test.args.args or test.decorator_list for test in tests):
        raise ValueError("there must be test_ functions, without parameters or decorators")
    if not all(any(isinstance(node, ast.Assert | ast.Raise | ast.With) for node in ast.walk(test)) for test in tests):
        raise ValueError("each test must assert something")
    shared = [node for node in tree.body if node not in tests and not _provides(node, name)]
    return {
        test.name.removeprefix("test_") or "test": "\n".join(map(ast.unparse, [*shared, *test.body])) for test in tests
    }


def _provides(node: ast.stmt, name: str) -> bool:
    """Models like to import or define the function that they are to test."""
    return getattr(node, "name", None) == name or (
        isinstance(node, ast.ImportFrom) and any(a.name == name for a in node.names)
    )


def checked_body(code: str, name: str) -> str:
    statements = ast.parse(code).body
    if (
        not statements
        or any(_provides(node, name) for node in statements)
        or all(isinstance(node, ast.FunctionDef) for node in statements)
    ):
        raise ValueError("give only the statements of the function's body, without a def line")
    return code


def block_of(header: str, name: str, body: str, cases: dict[str, str]) -> str:
    lines = [header, _fenced("= ```", body, 2), "", f"@test: {name}:"]
    for label, code in cases.items():
        lines += [f"  > case: {label if label.isidentifier() else 'test_' + label}:", _fenced("```", code, 4)]
    return "\n".join(lines)


def _fenced(opening: str, code: str, indent: int) -> str:
    return textwrap.indent(f"{opening}\n{code}\n```", " " * indent)
