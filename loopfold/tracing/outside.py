"""The function's view of all that lies outside it: arguments, globals, cells and their parts.

Each value is read here first, noted as a Reading, and replaced by a stand-in. A stand-in can be
read, and called if it is Python that can be copied in turn. Nothing real can be changed or run
through one, so a clock, a random generator or a file ends the trace before it is touched.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from types import (
    CellType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from loopfold.adt import Refused
from loopfold.tracing import library
from loopfold.tracing.bytecode import (
    Habit,
    habits,
    untraceable,
    without_handlers,
)
from loopfold.tracing.cupy_names import as_numpy, is_array
from loopfold.tracing.guards import (
    ABSENT,
    Distinct,
    Equals,
    HasKeys,
    HasLength,
    HasType,
    Is,
    Reading,
)
from loopfold.tracing.inputs import Inputs, Origin
from loopfold.tracing.object_stand_in import Opaque
from loopfold.tracing.plain_data import (
    is_immutable,
    is_named_tuple,
    is_plain_enum,
)
from loopfold.tracing.recording import LibraryCall, Recording
from loopfold.tracing.tracer import refuse

_MOST_READINGS = 5000


class Transparent:
    """A callable that means the same as its `__wrapped__`, which is traced in its place."""


_PLAIN_DESCRIPTORS = (FunctionType, staticmethod, classmethod, MemberDescriptorType, Transparent)


class Outside:
    """Makes the stand-ins of one trace, and keeps the list of what was read."""

    def __init__(self, recording: Recording, inputs: Inputs, identities: bool) -> None:
        self.recording, self._inputs = recording, inputs
        self.readings: list[Reading] = []
        self.originals: dict[int, Reading] = {}
        """By the `id` of a stand-in, where the real thing is."""
        self._known: dict[tuple[Any, ...], tuple[Reading, Any]] = {}
        self.habits: set[Habit] = set()
        self._identities = identities
        self._objects: dict[int, tuple[Reading, Any, Any]] = {}
        """By the `id` of a real value: where it was first read, its stand-in, and itself."""
        self._containers: list[tuple[Reading, Any, list[Any]]] = []

    def note(self, how: Any, key: Any, parent: Reading | None = None, label: str = "") -> Reading:
        """Add a Reading."""
        if len(self.readings) >= _MOST_READINGS:
            refuse(self.recording, f"it reads more than {_MOST_READINGS:,} values from outside")
        self.readings.append(Reading(how, key, parent, label))
        return self.readings[-1]

    def read(
        self,
        parent: Reading,
        how: str,
        key: Any,
        value: Any,
        label: str,
        origin: Origin = "captured",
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
        return self.read(self._known[id(table),][0], "entry", name, table.get(name, ABSENT), name)

    def stand_in(self, reading: Reading, value: Any, origin: Origin) -> Any:
        """What the function gets in place of a value."""
        passed_as_it_is = is_immutable(value) and not isinstance(value, float | np.floating)
        if not self._identities or passed_as_it_is or value is ABSENT:
            return self._stand_in(reading, value, origin)
        if id(value) in self._objects:
            reading.expected.append(Is(self._objects[id(value)][0]))
        else:
            self._objects[id(value)] = reading, self._stand_in(reading, value, origin), value
        return self._objects[id(value)][1]

    def _type_of(self, value: Any, /) -> Any:
        """The builtin `type`."""
        kind = value.__class__
        if type(value) is library.NumPyName or not (
            kind is not type(value) or is_immutable(value) or kind in (tuple, list, dict)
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
            refuse(self.recording, f"{reading.label} is a {kind.__name__}, not a plain ndarray")
        if kind in (float, np.float32, np.float64):
            return self._inputs.number(reading, value, origin)
        if (
            value is None
            or value is ABSENT
            or is_plain_enum(kind)
            or (issubclass(kind, type) and (is_named_tuple(value) or is_plain_enum(value)))
        ):
            reading.expected.append(Is(value))
            return value
        if is_immutable(value):
            reading.expected.append(Equals(value))
            return value
        if kind in (tuple, list, dict) or is_named_tuple(kind):
            reading.expected.append(HasType(kind))
            return self.container(reading, value, origin)
        given = (each.value for each in self._inputs.found)
        found = library.stand_in(self.recording, as_numpy(value, given))
        by_identity = found is not None or issubclass(kind, type | ModuleType)
        reading.expected.append(Is(value) if by_identity else HasType(kind))
        found = Opaque(self, reading, value, origin) if found is None else found
        self.originals[id(found)] = reading
        return found

    def container(
        self, reading: Reading, value: Any, origin: Origin, labels: Sequence[str] = ()
    ) -> Any:
        """A copy of a tuple, list or dictionary, with a stand-in for each item."""
        keys = tuple(value) if type(value) is dict else tuple(range(len(value)))
        if not all(type(key) in (str, int) or is_plain_enum(type(key)) for key in keys):
            refuse(self.recording, f"the keys of {reading.label} are not strings or integers")
        reading.expected.append(HasKeys(keys) if type(value) is dict else HasLength(len(keys)))
        labels = [*labels, *(f"{reading.label}[{key!r}]" for key in keys[len(labels) :])]
        items = [
            self.read(reading, "item", key, value[key], label, origin)
            for key, label in zip(keys, labels, strict=False)
        ]
        if type(value) is dict:
            copy: Any = dict(zip(keys, items, strict=True))
        else:
            copy = getattr(type(value), "_make", type(value))(items)
        self._containers.append((reading, copy, _contents(copy)))
        if type(value) in (list, dict):
            self.originals[id(copy)] = reading
        return copy

    def finish(self) -> None:
        """Refuse if running on stand-ins may have meant something else than on the real values."""
        if self.habits >= {"compares identity", "reads .type"}:
            raise Refused("`is` may compare a dtype's class, which tracing replaces")
        if "catches" in self.habits and any(
            type(x) is LibraryCall for x in self.recording.operations
        ):
            raise Refused(
                "a `try` statement could catch an error that depends on an array's values"
            )
        if self._objects:
            apart = Distinct(tuple(reading for reading, _, _ in self._objects.values()))
            self.note("fixed", None).expected.append(apart)
        for reading, copy, before in self._containers:
            if list(map(id, _contents(copy))) != list(map(id, before)):
                raise Refused(f"it changes the {type(copy).__name__} {reading.label}")

    def attribute(self, owner: Reading, target: Any, name: str, origin: Origin) -> Any:
        """`target.name`, where reading it runs none of the user's code."""
        label = f"{owner.label}.{name}"
        found = inspect.getattr_static(target, name, ABSENT)
        own = name in getattr(target, "__dict__", ()) and not isinstance(target, type)
        computed = hasattr(type(found), "__get__") and not isinstance(found, _PLAIN_DESCRIPTORS)
        if isinstance(target, ModuleType) and found is ABSENT and target.__name__ == "numpy":
            found = getattr(target, name, ABSENT)  # NumPy imports its submodules on demand.
        if found is ABSENT and (
            hasattr(type(target), "__getattr__") or isinstance(target, ModuleType)
        ):
            refuse(self.recording, f"{label} is missing, or computed by code that is not traced")
        if computed and not own:
            refuse(self.recording, f"{label} is computed by code that is not traced")
        value = getattr(target, name, ABSENT)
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
        if (refusal := untraceable(code)) is not None:
            raise Refused(refusal)
        self.habits |= habits(code)
        for name in ("__code__", "__globals__"):
            self.note("attribute", name, reading).expected.append(Is(getattr(function, name)))
        cells = []
        closure = self.note("attribute", "__closure__", reading) if code.co_freevars else None
        for place, (name, cell) in enumerate(
            zip(code.co_freevars, function.__closure__ or (), strict=True)
        ):
            holder = self.note("item", place, closure)
            value = self.read(holder, "attribute", "cell_contents", cell.cell_contents, name)
            cells.append(CellType(value))
        copy = FunctionType(without_handlers(code), _Globals(self, function), closure=tuple(cells))
        for name in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, name):
                setattr(copy, name, self.read(reading, "attribute", name, defaults, "default"))
        return copy


def _contents(container: Any) -> list[Any]:
    return [*container, *(container.values() if type(container) is dict else ())]


class _Globals(dict[str, Any]):
    """The globals of a copied function. Python asks here for builtins as well."""

    def __init__(self, outside: Outside, function: Any) -> None:
        super().__init__(__builtins__={"__import__": self._import})
        self._outside, self._function = outside, function

    def __missing__(self, name: str) -> Any:
        for table in (self._function.__globals__, self._function.__builtins__):
            if (found := self._outside.entry(table, name)) is not ABSENT:
                return found
        raise KeyError(name)

    def _import(self, name: str, _: Any, __: Any, names: Any = (), level: int = 0) -> Any:
        if level or name not in sys.modules:
            refuse(self._outside.recording, f"it imports {name}")
        return self._outside.entry(sys.modules, name if names else name.partition(".")[0])


def runs_a_copy(frame: FrameType) -> bool:
    """Whether a frame is one of the user's code under trace."""
    return isinstance(frame.f_globals, _Globals)
