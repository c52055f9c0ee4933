"""Finds a definition that still holds a type which has since been edited, before a call is paid for in vain."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import Any

from kedi_lang.model.errors import wrong_type
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.runtime.types.literals import labels_in
from kedi_lang.runtime.types.reruns import stands_for
from kedi_lang.syntax import nodes

_NEW_LABELS = (
    "{name} has changed since {holder} was defined, and {holder} would refuse a new label such as {label}. "
    "Run the definition of {holder} again."
)


def refuse_outdated(holder: str, held: Iterable[type], read: list[Any]) -> None:
    """`holder` checks values against the classes `held`, and the values are made from what is `read` by name now."""
    for old in held:
        namesakes = [
            new
            for new in read
            if isinstance(new, type) and (new.__module__, new.__name__) == (old.__module__, old.__name__)
        ]
        if namesakes and not any(_passes_for(new, old) for new in namesakes):
            message = f"{old.__name__} has changed since {holder} was defined, and {holder} would refuse the new one"
            hint = f"Run the definition of {holder} again."
            raise wrong_type(message, hint)


def warnings_of_new_labels(holder: str, checks: Iterable[TypeCheck], names_read: Container[str]) -> Iterator[str]:
    """No refusal, since the job works as long as no row comes to a new label."""
    for check in checks:
        for name, labels_now in check.label_sources.items():
            if name in names_read and (new := labels_now() - labels_in(check.annotation)):
                yield _NEW_LABELS.format(name=name, holder=holder, label=min(new))


def refuse_replaced_labels(procedure: nodes.ProcedureDefinition, returns: TypeCheck) -> None:
    """Every row fails if the result is a capture as it stands, and the result's type has none of its labels."""
    match procedure.body:
        case (nodes.Template(text=asked), nodes.Return(value=result)) if name := _labels_name(procedure.returns):
            captures = (one for one in asked.parts if isinstance(one, nodes.Capture))
            is_handed_on = any(
                one.name.text == _bare_name(result) and _labels_name(one.annotation) == name for one in captures
            )
            labels = returns.label_sources.get(name, set)()
            is_shadowed = any(one.name.text == name for one in procedure.parameters)
            if is_handed_on and not is_shadowed and labels and labels.isdisjoint(labels_in(returns.annotation)):
                holder = procedure.name.text
                message = f"{name} has changed since {holder} was defined, and {holder} would refuse every new label"
                raise wrong_type(message, f"Run the definition of {holder} again.")


def _labels_name(annotation: nodes.Annotation | None) -> str | None:
    match annotation:
        case nodes.TypeSubscript(base=nodes.TypeName(name="Literal"), arguments=(only,)):
            return _bare_name(only)
    return None


def _bare_name(node: object) -> str | None:
    match node:
        case nodes.Text(parts=(only,)) | nodes.Inline(python=only):
            return _bare_name(only)
        case nodes.Read(name=nodes.Identifier(text=name)) | nodes.TypeName(name=name) | nodes.Python(code=name):
            return name.strip()
    return None


def _passes_for(new: type, old: type) -> bool:
    shape = vars(old).get("__kedi_shape__")
    is_checked_by_content = hasattr(old, "__total__")
    return (
        old in new.__mro__
        or is_checked_by_content
        or stands_for(new, old)
        or (shape is not None and shape == getattr(new, "__kedi_shape__", None))
    )
