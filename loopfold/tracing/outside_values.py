"""The function's view of all that lies outside it: arguments, globals, cells and their parts.

Each value is read here first, noted as a Reading, and replaced by a stand-in. A stand-in can be
read, and called if it is Python that can be copied in turn. Nothing real can be changed or run
through one, so a clock, a random generator or a file ends the trace before it is touched.
"""

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from loopfold.adt import Refused
from loopfold.tracing import known_functions
from loopfold.tracing.bytecode import (
    Habit,
    habits,
    is_unique,
    literals,
    untraceable,
    without_handlers,
)
from loopfold.tracing.containers import rebuilt
from loopfold.tracing.control.desugaring import FLOW
from loopfold.tracing.cupy_names import as_numpy, is_array
from loopfold.tracing.enums_and_named_tuples import LentClasses
from loopfold.tracing.guards import ABSENT, Equals, HasKeys, HasLength, HasType, Is, Passes, Reading
from loopfold.tracing.identities import Identities
from loopfold.tracing.inputs import Inputs, Origin
from loopfold.tracing.object_stand_in import ObjectStandIn
from loopfold.tracing.operations import LibraryCall, operations_in
from loopfold.tracing.plain_data import is_immutable, is_long_long, is_plain_dtype
from loopfold.tracing.recording import Recording
from loopfold.tracing.sameness import fingerprint, is_numpy_number
from loopfold.tracing.tracer import Tracer, refuse

_MOST_READINGS = 5000


class Transparent:
    """A callable that means the same as its `__wrapped__`, which is traced in its place."""


_PLAIN_DESCRIPTORS = (FunctionType, staticmethod, classmethod, MemberDescriptorType, Transparent)


class Outside:
    """Makes the stand-ins of one trace, and keeps the list of what was read."""

    def __init__(self, recording: Recording, inputs: Inputs, identities: bool) -> None:
        self.recording, self._inputs = recording, inputs
        self.readings: list[Reading] = []
        self.originals: dict[int, list[Reading]] = {}
        """By the `id` of a stand-in, where the real thing is."""
        self._stand_ins: list[Any] = []
        """Keeps those alive, so that nothing else gets the same `id`."""
        self.home: str | None = None
        """The file of the user's function. A message names no file, so its line is from this."""
        self.meets_long_long = False
        self._known: dict[tuple[Any, ...], tuple[Reading, Any]] = {}
        self.habits: set[Habit] = set()
        self._identities = Identities() if identities else None
        self._copies: list[tuple[Reading, Any, Hashable]] = []
        """Those that the function could change, each with its first contents."""
        self._classes = LentClasses()
        self._literals: list[Any] = []

    def note(self, how: Any, key: Any, parent: Reading | None = None, label: str = "") -> Reading:
        """Add a Reading."""
        if len(self.readings) >= _MOST_READINGS:
            refuse(self.recording, f"it reads more than {_MOST_READINGS:,} values from outside")
        self.readings.append(Reading(how, key, parent, label))
        return self.readings[-1]

    def read(
        self, parent: Reading, how: str, key: Any, value: Any, label: str, origin: Origin
    ) -> Any:
        """The stand-in for a part of something already read. It is the same one each time."""
        if (parent, how, key) not in self._known:
            reading = self.note(how, key, parent, label)
            self._known[parent, how, key] = reading, self.stand_in(reading, value, origin)
        return self._known[parent, how, key][1]

    def entry(self, table: dict[str, Any], name: str) -> Any:
        """The stand-in for a global, a builtin or a module, or ABSENT."""
        if (id(table),) not in self._known:
            self._known[id(table),] = self.note("fixed", table), table
        holder, _ = self._known[id(table),]
        return self.read(holder, "entry", name, table.get(name, ABSENT), name, "captured")

    def stand_in(self, reading: Reading, value: Any, origin: Origin) -> Any:
        """What the function gets in place of a value."""
        symbol = self._inputs.integer(reading, value, origin) if type(value) is int else None
        if symbol is not None:
            return symbol
        if value is ABSENT or is_unique(value):
            reading.expected.append(Equals(value) if type(value) is int else Is(value))
            return value
        self.meets_long_long |= is_long_long(value)
        make = functools.partial(self._stand_in, reading, value, origin)
        found = self._identities.stand_in(reading, value, make) if self._identities else make()
        if found is value and is_immutable(value) and value != value:
            self.habits.add("compares identity")  # As `in` does, which matters only to a NaN.
        if type(found) is not Tracer:
            self.originals.setdefault(id(found), []).append(reading)
            self._stand_ins.append(found)
        return found

    def _type_of(self, value: Any, /) -> Any:
        """The builtin `type`."""
        kind = value.__class__
        if type(value) is known_functions.NumPyName or not (
            kind is not type(value)
            or is_immutable(value)
            or isinstance(value, tuple | list | dict | Enum)
        ):
            refuse(self.recording, "the type of this value is not traced")
        return self.stand_in(self.note("fixed", kind, label=kind.__name__), kind, "captured")

    def _stand_in(self, reading: Reading, value: Any, origin: Origin) -> Any:
        kind = type(value)
        if value is type:
            reading.expected.append(Is(value))
            return self._type_of
        if is_array(value):
            return self._inputs.array(reading, value, origin)
        if issubclass(kind, np.ndarray):
            reading.expected.append(HasType(kind))
            refuse(self.recording, f"{reading.label} is a {kind.__name__}, not a plain ndarray")
        if kind in (float, np.float32, np.float64):
            return self._inputs.number(reading, value, origin)
        if self._classes.lend(value):
            reading.expected.append(Is(value))
            return value
        if is_immutable(value):
            reading.expected.append(Equals(value))
            return value
        if is_plain_dtype(value):  # The names of its fields can be changed.
            reading.expected.append(Equals(copy.deepcopy(value)))
            return self._watched(reading, copy.deepcopy(value))
        if kind in (tuple, list, dict) or (issubclass(kind, tuple) and self._classes.lend(kind)):
            reading.expected.append(HasType(kind))
            return self.container(reading, value, origin)
        given = (each.value for each in self._inputs.found)
        found = known_functions.stand_in(self.recording, as_numpy(value, given))
        by_identity = found is not None or issubclass(kind, type | ModuleType)
        reading.expected.append(Is(value) if by_identity else HasType(kind))
        return ObjectStandIn(self, reading, value, origin) if found is None else found

    def container(
        self, reading: Reading, value: Any, origin: Origin, labels: Sequence[str] = ()
    ) -> Any:
        """A copy of a tuple, list or dictionary, with a stand-in for each item."""
        keys = tuple(value) if type(value) is dict else tuple(range(len(value)))
        reading.expected.append(HasKeys(keys) if type(value) is dict else HasLength(len(keys)))
        if not all(_is_key(key, self._classes) for key in keys):
            reading.expected[-1] = Passes(_has_other_keys)
            refuse(self.recording, f"the keys of {reading.label} are not plain data")
        labels = [*labels, *(f"{reading.label}[{key!r}]" for key in keys[len(labels) :])]
        items = [
            self.read(reading, "item", key, value[key], label, origin)
            for key, label in zip(keys, labels, strict=False)
        ]
        return self._watched(reading, rebuilt(value, items))

    def _watched(self, reading: Reading, duplicate: Any) -> Any:
        self._copies.append((reading, duplicate, _contents(duplicate)))
        self.recording.flow.shared.append(duplicate)
        return duplicate

    def close(self) -> None:
        """However the function ended, complete the Readings and leave all as it was found."""
        changed = self._classes.undo_changes()
        self.readings += self._classes.readings()
        if self._identities:
            self.readings += self._identities.last_readings(self._literals)
        if "formats" in self.habits and any(map(_gives_numpy_numbers, self._stand_ins)):
            style = np.get_printoptions()["legacy"]  # No other option affects a scalar.
            unchanged = Passes(lambda _: np.get_printoptions()["legacy"] == style)
            self.readings.append(Reading("fixed", None, expected=[unchanged]))
        if changed:
            reason = f"it changes .{changed[0]} of an enum or a named tuple class"
            self.recording.failure = self.recording.failure or Refused(reason)

    def finish(self) -> None:
        """Refuse if running on stand-ins may have meant something else than on the real values."""
        if self.habits >= {"compares identity", "reads .type"}:
            raise Refused("`is` may compare a dtype's class, which tracing replaces")
        long_long = any(is_long_long(found.value) for found in self._inputs.found)
        if long_long and self.habits & {"compares identity", "inspects types"}:
            raise Refused("it could tell a longlong from the int64 that tracing takes it for")
        calls = any(
            type(operation) is LibraryCall
            for operation in operations_in(self.recording.root.operations)
        )
        if (calls or self.recording.alarm) and "catches" in self.habits:
            raise Refused("a `try` could catch an error that depends on an array's values")
        for reading, duplicate, before in self._copies:
            if _contents(duplicate) != before:
                raise Refused(f"it changes the {type(duplicate).__name__} {reading.label}")

    def attribute(self, owner: Reading, target: Any, name: str, origin: Origin) -> Any:
        """`target.name`, where reading it runs none of the user's code."""
        label = f"{owner.label}.{name}"
        if (obstacle := _obstacle(target, name)) is not None:
            owner.expected.append(Passes(lambda other: _obstacle(other, name) is not None))
            refuse(self.recording, f"{label} {obstacle}")
        value = getattr(target, name, ABSENT)
        if self._identities and value is not getattr(target, name, ABSENT):  # As a method is.
            return self.stand_in(self.note("attribute", name, owner, label), value, origin)
        found = self.read(owner, "attribute", name, value, label, origin)
        if found is ABSENT:
            raise AttributeError(f"{owner.label} has no attribute {name!r}")
        return found

    def of_class(self, target: Any, name: str) -> Any:
        """The stand-in for a method or a property's getter, as found on the object's class."""
        kind = type(target)
        if (id(kind), name) not in self._known:
            found = getattr(kind, name)
            reading = self.note("attribute", name, self.note("fixed", kind), name)
            if type(found) is property:
                reading, found = self.note("attribute", "fget", reading, name), found.fget
            self._known[id(kind), name] = reading, self.stand_in(reading, found, "captured")
        return self._known[id(kind), name][1]

    def callable(self, reading: Reading, target: Any, origin: Origin) -> Callable[..., Any] | None:
        """A copy of a function, a method or a partial, that sees only stand-ins."""

        def part(name: str, label: str = reading.label) -> Any:
            return self.read(reading, "attribute", name, getattr(target, name), label, origin)

        if type(target) is FunctionType:
            return self._copy(reading, target)
        if type(target) is MethodType:
            return functools.partial(part("__func__"), part("__self__", "self"))
        if type(target) is functools.partial:
            return functools.partial(part("func"), *part("args"), **part("keywords"))
        return part("__wrapped__") if isinstance(target, Transparent) else None

    def _copy(self, reading: Reading, function: FunctionType) -> FunctionType:
        code = function.__code__
        for name in ("__code__", "__globals__"):
            self.note("attribute", name, reading).expected.append(Is(getattr(function, name)))
        self.home = self.home or getattr(users_code(function), "co_filename", None)
        if (refusal := untraceable(code)) is not None:
            raise Refused(refusal if code.co_filename == self.home else refusal.reason)
        self.habits |= habits(code)
        self._literals += literals(code)
        self.meets_long_long |= any(map(is_long_long, literals(code)))
        cells = []
        closure = self.note("attribute", "__closure__", reading) if code.co_freevars else None
        for place, (name, cell) in enumerate(
            zip(code.co_freevars, function.__closure__ or (), strict=True)
        ):
            holder = self.note("item", place, closure)
            contents = ABSENT if cell == CellType() else cell.cell_contents
            value = self.read(holder, "contents", None, contents, name, "captured")
            cells.append(CellType() if value is ABSENT else CellType(value))
        code = without_handlers(self.recording.flow.code_for(function))
        twin = FunctionType(code, _Globals(self, function), closure=tuple(cells))
        for name in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, name):
                found = self.read(reading, "attribute", name, defaults, "default", "captured")
                setattr(twin, name, found)
        return twin


def _obstacle(target: Any, name: str) -> str | None:
    """Why an attribute cannot be read without running code."""
    found = inspect.getattr_static(target, name, ABSENT)
    own = name in getattr(target, "__dict__", ()) and not isinstance(target, type)
    computed = hasattr(type(found), "__get__") and not isinstance(found, _PLAIN_DESCRIPTORS)
    if target is np and found is ABSENT:
        found = getattr(target, name, ABSENT)  # NumPy imports its submodules on demand.
    if found is ABSENT and (hasattr(type(target), "__getattr__") or isinstance(target, ModuleType)):
        return "is missing, or computed by code that is not traced"
    return "is computed by code that is not traced" if computed and not own else None


def _gives_numpy_numbers(stand_in: Any) -> bool:
    return type(stand_in) is known_functions.NumPyName or is_numpy_number(stand_in)


def _is_key(key: Any, classes: LentClasses) -> bool:
    """Whether a key is plain data by which an item can be found again, as it cannot by a NaN."""
    if type(key) is tuple:
        return all(_is_key(part, classes) for part in key)
    return bool(key == key) if is_immutable(key) else classes.lend(key)


def _has_other_keys(table: dict[Any, Any]) -> bool:
    return not all(_is_key(key, LentClasses()) for key in table)


def _contents(duplicate: Any) -> Hashable:
    if isinstance(duplicate, np.dtype):
        return fingerprint(duplicate)
    return fingerprint(tuple(duplicate.items() if type(duplicate) is dict else duplicate))


class _Globals(dict[str, Any]):
    """The globals of a copied function. Python asks here for builtins as well."""

    def __init__(self, outside: Outside, function: Any) -> None:
        super().__init__({FLOW: outside.recording.flow}, __builtins__={"__import__": self._import})
        self._outside, self._function = outside, function

    def __missing__(self, name: str) -> Any:
        for table in (self._function.__globals__, self._function.__builtins__):
            if (found := self._outside.entry(table, name)) is not ABSENT:
                return found
        raise KeyError(name)

    def _import(self, name: str, _: Any, __: Any, names: Any = (), level: int = 0) -> Any:
        if level or self._outside.entry(sys.modules, name) is ABSENT:
            refuse(self._outside.recording, f"it imports {name}")
        return self._outside.entry(sys.modules, name if names else name.partition(".")[0])


def users_code(function: Any) -> CodeType | None:
    """The code under a function's decorators, unless it is loopfold's own."""
    function = inspect.unwrap(function)
    ours = (getattr(function, "__module__", None) or "").startswith("loopfold.")
    return None if ours else getattr(function, "__code__", None)
