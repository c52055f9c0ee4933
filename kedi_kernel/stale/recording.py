"""Follows one run of a cell: what its statements are about to read, and then what they have left."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from kedi_kernel.stale.ingredients import ingredients, is_code, set_by
from kedi_kernel.stale.records import DELETED, History, Key, Ran, Version
from kedi_kernel.stale.stamps import digest, is_table, stamp_of_data
from kedi_lang.analysis.python_flow import global_reads
from kedi_lang.analysis.python_steps import CONFIGURED, NO_PART, WHOLE, Part, Step
from kedi_lang.analysis.steps import DIRECTIVES, MODEL, wording
from kedi_lang.api.functions import KediFunction
from kedi_lang.model.errors import KediError
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import Session

_MISSING = object()
_NOTHING: frozenset[str] = frozenset()


class Recording:
    def __init__(self, history: History, ran: Ran, shell: Any, session: Session) -> None:
        self.history, self.ran, self._session = history, ran, session
        self._namespace: dict[str, Any] = shell.user_ns
        self._hidden: dict[str, Any] = shell.user_ns_hidden
        self._steps: list[tuple[Step, list[Key]]] = []
        """Each with what it reads at once."""
        self._before: dict[str, object] = {}
        self._everything_before: dict[str, object] | None = None
        self._certain: set[Key] = set()
        self._makers: dict[Key, Step] = {}
        self._later: dict[Key, tuple[frozenset[str], frozenset[str]]] = {}

    @property
    def binds_unnamed(self) -> bool:
        return self._everything_before is not None

    def expect(self, steps: Iterable[Step]) -> None:
        """Before the steps run."""
        for step in steps:
            inputs = [key for name, how_much in step.reads for key in self._read(name, how_much)]
            later, binds_later = set(step.later), set(step.binds_later)
            for key in inputs:
                reads, binds = self._when_called(key)
                # A procedure keeps the tools of its definition, but calls them only when it is called.
                later |= reads
                binds_later |= binds
            if not step.is_definition:
                step.may_bind |= self._follow_calls(inputs) - step.binds
            if step.binds_unnamed and self._everything_before is None:
                self._everything_before = {name: _identity(value) for name, value in self._namespace.items()}
            for name in step.binds | step.may_bind:
                self._before.setdefault(name, _identity(self._namespace.get(name, _MISSING)))
            changed = list(filter(None, map(self._key_of, step.changes)))
            for key in (*step.binds, *step.may_bind, *changed):
                self._makers[key] = step
                self._later[key] = frozenset(later), frozenset(binds_later)
            self._certain.update(step.binds, changed)
            self._steps.append((step, inputs))

    def finish(self, *, has_failed: bool) -> None:
        ran, history = self.ran, self.history
        earlier = history.runs.get(ran.cell)
        made_by: dict[int, list[Key]] = {}
        for key, step in self._makers.items():
            made_by.setdefault(id(step), []).append(key)
        for step, inputs in self._steps:
            for key in made_by.get(id(step), ()):
                if version := self._version(key, step, inputs, has_failed):
                    ran.made[key] = version
        ran.may_keep = self._before.keys() - self._certain
        if self._everything_before is not None:
            self._find_unnamed(self._everything_before, earlier)
        for key in [key for key in ran.made if isinstance(key, tuple) and key[0] in ran.made]:
            del ran.made[key]
        for key, version in ran.made.items():
            history.held[key] = version
            for part in history.parts.get(key, ()):  # type: ignore[arg-type]
                history.held.pop(part, None)
        if earlier is not None:
            self._carry_over(earlier, has_failed)
        ran.time = history.tick()
        history.runs[ran.cell] = ran

    def _read(self, name: str, how_much: str) -> list[Key]:
        value = self._namespace.get(name, _MISSING)
        if name in self._hidden and name not in self.history.held and name not in self._makers:
            return []
        if name in self._certain:
            return [name]
        if value is not _MISSING and name not in self.history.held:
            self.history.held[name] = self._found(value, None)
        keys: list[Key] = [name]
        if how_much == WHOLE or (how_much[:1] == "." and hasattr(type(value), how_much[1:])):
            self.ran.whole.add(name)
            keys += self.history.parts.get(name, ())
        elif how_much != NO_PART and not isinstance(value, ModuleType):
            self.ran.named.add(named := (name, how_much[1:]))
            keys += [named, *(key for key, part in self.history.parts.get(name, {}).items() if part.key is None)]
        for key in keys:
            if key not in self._certain:
                self.ran.used.setdefault(key, self.history.held.get(key))
        return keys

    def _when_called(self, key: Key) -> tuple[frozenset[str], frozenset[str]]:
        if key in self._certain:
            return self._later[key]
        held, own = self.history.held.get(key), self._later.get(key, (_NOTHING, _NOTHING))
        return (held.later | own[0], held.binds_later | own[1]) if held else own

    def _follow_calls(self, inputs: list[Key]) -> set[str]:
        """Reads what the functions among `inputs` read, and gives the names that they may bind."""
        waiting, seen, bound = list(inputs), set[str](), set[str]()
        while waiting:
            reads, binds = self._when_called(waiting.pop())
            bound |= binds
            for name in reads - seen:
                seen.add(name)
                waiting += self._read(DIRECTIVES, f"[{MODEL.key}") if name == MODEL.label else self._read(name, WHOLE)
        return bound

    def _key_of(self, part: Part) -> Key | None:
        # Such as `pd.options.display.width` and `os.environ["KEY"]`, which would outdate every use of the module.
        if part.base in self._certain or isinstance(self._namespace.get(part.base), ModuleType):
            return None
        key = part.base, part.label if part.key is None else part.key
        self.history.parts.setdefault(part.base, {})[key] = part
        if part.key is not None and key not in self.history.held:
            is_there = self._value_of(key) is not _MISSING
            (self.history.overwritten.add if is_there else self.history.overwritten.discard)(key)
        return key

    def _version(self, key: Key, step: Step, inputs: list[Key], has_failed: bool) -> Version | None:
        """`None` if the run has left `key` alone."""
        is_name = isinstance(key, str) and key != CONFIGURED
        if isinstance(key, tuple) and key[0] != DIRECTIVES:
            value = self._value_of(key)
            if has_failed and value is _MISSING:
                return None
            stamp = None if value is _MISSING else stamp_of_data(value)
            return Version(stamp or self.history.tick(), self.ran.cell, self.ran.number, *self._later[key])
        value = self._namespace.get(key, _MISSING) if isinstance(key, str) else _MISSING
        is_same = is_name and _identity(value) == self._before[key]  # type: ignore[index]
        held = self.history.held.get(key)
        if is_same and (has_failed or (value is _MISSING and key not in self._certain)):
            return None
        if is_same and key not in self._certain:
            # It was left alone or bound to the same value, and passing it on is right in both cases.
            self.ran.used.setdefault(key, held)
        if is_same and held and (step.is_import or key not in self._certain):
            return held._replace(cell=self.ran.cell, number=self.ran.number)
        if is_name and value is _MISSING:
            return Version(DELETED, self.ran.cell, self.ran.number)
        if is_name and step.is_import and not step.is_definition:
            return self._found(value, self.ran)
        if is_name and not step.is_definition and (stamp := stamp_of_data(value)):
            return Version(stamp, self.ran.cell, self.ran.number)
        later, binds_later = (_NOTHING, _NOTHING) if is_table(value) else self._later[key]
        if is_name and not step.is_definition and not is_code(value):
            return Version(self.history.tick(), self.ran.cell, self.ran.number, later, binds_later)
        text, reads = self._workings(value)
        stamps = [self._stamp_of(one) for one in inputs if self._counts(one)]
        if isinstance(key, tuple):
            value = set_by(key[1], self._session.agent)
        elif key == CONFIGURED:
            value = self._session.configuration()
        stamp = digest(wording(step.node), text, stamps, ingredients(value))
        return Version(stamp, self.ran.cell, self.ran.number, later | reads, binds_later)

    def _counts(self, key: Key) -> bool:
        return key in self.ran.made or self.ran.used.get(key) is not None or key in self._makers

    def _stamp_of(self, key: Key) -> object:
        if key in self.ran.made:
            return self.ran.made[key].stamp
        used = self.ran.used.get(key)
        # A name that is bound again further down had a value in between, which only the cell's text tells.
        return used and used.stamp, key in self._makers and self.ran.text

    def _value_of(self, key: tuple[str, str]) -> object:
        value = self._namespace.get(key[0], _MISSING)
        if self.history.parts[key[0]][key].key is None:
            return value
        if type(value) is dict:
            return value.get(key[1], _MISSING)
        if is_table(value) and key[1] in getattr(value, "columns", ()):
            return value[key[1]]
        return _MISSING

    def _workings(self, value: object) -> tuple[str, frozenset[str]]:
        """What a statement does not show of the function that it makes: a bound file, and the directives to come."""
        if type(value) is Procedure:
            borrows_a_model = value.definition.flow.asks_a_model and not value.agent.model
            return "", frozenset([MODEL.label] if borrows_a_model else [])
        if issubclass(type(value), KediFunction):
            with suppress(KediError, OSError):
                text, flow, *_ = value.workings()  # type: ignore[attr-defined]
                return text, frozenset([*flow.reads, DIRECTIVES, CONFIGURED])
        return "", _NOTHING

    def _found(self, value: object, ran: Ran | None) -> Version:
        """For a value whose making was not seen."""
        later = self._workings(value)[1]
        if type(value) is FunctionType and value.__globals__ is self._namespace:
            later = frozenset(global_reads(value.__code__))
        cell, number = (ran.cell, ran.number) if ran else (None, None)
        return Version(stamp_of_data(value) or self.history.tick(), cell, number, later)

    def _find_unnamed(self, before: dict[str, object], earlier: Ran | None) -> None:
        ran, held = self.ran, self.history.held
        for name in (before.keys() | self._namespace.keys()) - self._hidden.keys() - ran.made.keys():
            value = self._namespace.get(name, _MISSING)
            if value is _MISSING:
                ran.made[name] = Version(DELETED, ran.cell, ran.number)
            elif _identity(value) != before.get(name):
                ran.made[name] = self._found(value, ran)
            elif earlier and name in earlier.made and held.get(name) is earlier.made[name]:
                ran.made[name] = held[name]._replace(number=ran.number)

    def _carry_over(self, earlier: Ran, has_failed: bool) -> None:
        ran = self.ran
        if has_failed:
            # What the run did not reach is still the earlier one's, and so is as stale as that was.
            if any(key not in ran.made or isinstance(key, tuple) for key in earlier.made) or not self._steps:
                ran.made, ran.used = earlier.made | ran.made, ran.used | earlier.used
                ran.as_good = earlier.as_good
                ran.whole, ran.named = ran.whole | earlier.whole, ran.named | earlier.named
            return
        own = {key for key, used in ran.used.items() if used and used.cell == ran.cell and key in earlier.used}
        is_repeat = earlier.text == ran.text and all(
            _stamp(used) == _stamp(earlier.used.get(key)) for key, used in ran.used.items() if key not in own
        )
        if is_repeat and all(_stamp(made) == _stamp(earlier.made.get(key)) for key, made in ran.made.items()):
            # As `df = df.dropna()` does, it has made of its own result what it made of the first value.
            ran.as_good = {key: earlier.as_good.get(key, earlier.used[key]) for key in own}
        for key in earlier.made.keys() - ran.made.keys():
            self.history.dropped_at[key] = self.history.tick()


def _identity(value: object) -> object:
    """The address alone would not do for numbers, whose memory is used again at once."""
    return id(value), value if type(value) in (int, float) else None


def _stamp(version: Version | None) -> object:
    return version and version.stamp
