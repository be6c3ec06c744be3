"""The function's view of all that lies outside it: arguments, globals, cells and their parts.

Each value is read here first, noted as a Reading, and replaced by a stand-in. A stand-in can be
read, and called if it is Python that can be copied in turn. Nothing real can be changed or run
through one, so a clock, a random generator or a file ends the trace before it is touched. The one
exception is a function under `lru_cache`, which is called once it is shown to have no effects.
"""

import copy
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from loopfold.adt import Program, Refused
from loopfold.adt.dtypes import from_numpy
from loopfold.backends import Kernel
from loopfold.tracing import known_functions, uploads
from loopfold.tracing.array_namespaces import answer, asks_for_a_kind
from loopfold.tracing.bytecode import Habit, is_unique
from loopfold.tracing.changes import Changes, Copy, on_class
from loopfold.tracing.constructors import CONVERTERS
from loopfold.tracing.containers import leaves, map_leaves, rebuilt
from loopfold.tracing.control.places import items_by_key
from loopfold.tracing.cupy_names import as_numpy, is_array
from loopfold.tracing.differentiable_forms import form_of, or_its_form
from loopfold.tracing.enums_and_named_tuples import LentClasses
from loopfold.tracing.function_copies import copy_of, traced_super
from loopfold.tracing.guards import ABSENT, Equals, HasKeys, HasLength, HasType, Is, Passes, Reading
from loopfold.tracing.identities import Identities
from loopfold.tracing.inputs import Inputs, Origin, Policy, path_of
from loopfold.tracing.object_stand_in import ObjectStandIn, Transparent, is_callable, is_subclass
from loopfold.tracing.operations import LibraryCall, may_fail_in_a_program, operations_in
from loopfold.tracing.partial_containers import FixedSet, Log
from loopfold.tracing.plain_data import is_immutable, is_long_long, is_plain_dtype
from loopfold.tracing.program_calls import call_program
from loopfold.tracing.recording import Recording
from loopfold.tracing.sameness import fingerprint, is_numpy_number
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.tracer import Tracer, apply, refuse
from loopfold.tracing.views import View

_MOST_READINGS = 5000
_PLAIN_DESCRIPTORS = (FunctionType, staticmethod, classmethod, MemberDescriptorType, Transparent)
_LONG_LIST = 1000
_IMMUTABLE_TYPE = 1 << 8
_CachedFunction = type(functools.cache(len))


@dataclass(frozen=True, slots=True)
class _Calling:
    """A call with constants, as the key of a Reading."""

    args: tuple[Any, ...] = field(compare=False)
    keywords: dict[str, Any] = field(compare=False)
    key: Hashable

    def __call__(self, function: Any) -> Any:
        return function(*self.args, **self.keywords)


class Outside:
    """Makes the stand-ins of one trace, and keeps the list of what was read."""

    def __init__(self, recording: Recording, policy: Policy, rehearse: Callable[..., bool]) -> None:
        self.recording, self.inputs, self._policy = recording, Inputs(recording, policy), policy
        self._rehearse = rehearse
        """Refuses a call that has effects, and says whether it reads anything that may change."""
        self.changes = Changes(recording)
        recording.namespace = lambda: self.entry(sys.modules, recording.array_class.__module__)
        self.logs: set[Hashable] = set()
        self.whole: set[Hashable] = set()
        """What this attempt adds to those of the Policy."""
        self.mapped: dict[Reading, Reading] = {}
        """For the plain view of each `memmap`, the `memmap`."""
        self.reads_state = False
        """Whether it has read anything that a traced function could change."""
        self._containers: dict[int, tuple[Reading, Any]] = {}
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
        self._identities = Identities() if policy.identities else None
        self._dtypes: list[tuple[Reading, Any, Hashable]] = []
        """Those whose fields the function could rename, each as it was at first."""
        self._classes = LentClasses()
        self.literals: list[Any] = []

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
            self.changes.tables.add(id(table))
        holder, _ = self._known[id(table),]
        return self.read(holder, "entry", name, table.get(name, ABSENT), name, "captured")

    def stand_in(self, reading: Reading, value: Any, origin: Origin) -> Any:
        """What the function gets in place of a value."""
        symbol = self.inputs.integer(reading, value, origin) if type(value) is int else None
        if symbol is not None:
            return symbol
        if value is ABSENT or is_unique(value):
            reading.expected.append(Equals(value) if type(value) is int else Is(value))
            return value
        self.meets_long_long |= is_long_long(value)
        make = functools.partial(self._stand_in, reading, value, origin)
        found = self._identities.stand_in(reading, value, make) if self._identities else make()
        if found is value and is_immutable(value) and value != value:
            if origin == "captured":  # `in` compares identity, which matters only to a NaN.
                reading.expected.append(Is(value))
            else:
                self.habits.add("compares identity")
        if type(found) is not Tracer:
            self.originals.setdefault(id(found), []).append(reading)
            self._stand_ins.append(found)
        return found

    def type_of(self, value: Any, /) -> Any:
        """The builtin `type`."""
        kind = value.__class__
        if type(value) is known_functions.NumPyName or not (
            kind is not type(value)
            or is_immutable(value)
            or isinstance(value, tuple | list | dict | Enum)
        ):
            refuse(self.recording, "the type of this value is not traced")
        return self._fixed(kind)

    def _stand_in(self, reading: Reading, value: Any, origin: Origin) -> Any:
        kind = type(value)
        for builtin, ours in self._builtins():
            if value is builtin:
                reading.expected.append(Is(value))
                return ours
        if is_array(value):
            return self.inputs.array(reading, value, origin)
        if kind is np.memmap:
            reading.expected.append(HasType(kind))
            self.mapped[plain := self.note("applied", np.asarray, reading, reading.label)] = reading
            return self.inputs.array(plain, np.asarray(value), origin)
        if issubclass(kind, np.ndarray):
            reading.expected.append(HasType(kind))
            reason = f"{reading.label} is a {kind.__name__}; pass a plain array in its place"
            refuse(self.recording, reason)
        if kind in (float, complex) or (is_numpy_number(value) and from_numpy(value.dtype)):
            return self.inputs.number(reading, value, origin)
        if self._classes.lend(value):
            reading.expected.append(Is(value))
            return value
        if is_immutable(value):
            reading.expected.append(Equals(value))
            return value
        if is_plain_dtype(value):  # The names of its fields can be changed.
            reading.expected.append(Equals(copy.deepcopy(value)))
            self._dtypes.append((reading, own := copy.deepcopy(value), fingerprint(own)))
            return own
        if kind in (set, frozenset) and all(_is_key(key, self._classes) for key in value):
            reading.expected += [HasType(kind), HasKeys(tuple(value))]
            return value if kind is frozenset else FixedSet(self.recording, value, reading.label)
        if kind in (tuple, list, dict) or (issubclass(kind, tuple) and self._classes.lend(kind)):
            reading.expected.append(HasType(kind))
            return self._shared_container(reading, value, origin)
        given = (each.value for each in self.inputs.found)
        found = known_functions.stand_in(self.recording, namesake := as_numpy(value, given))
        if namesake is not value and namesake in CONVERTERS:
            found = functools.partial(uploads.construct, found, self.inputs, self.read)
        by_identity = found is not None or issubclass(kind, type | ModuleType)
        reading.expected.append(Is(value) if by_identity else HasType(kind))
        return ObjectStandIn(self, reading, value, origin) if found is None else found

    def _fixed(self, value: Any) -> Any:
        label = getattr(value, "__name__", "")
        return self.stand_in(self.note("fixed", value, label=label), value, "captured")

    def _builtins(self) -> Iterator[tuple[Any, Any]]:
        yield from ((type, self.type_of), (super, traced_super), (callable, is_callable))
        yield from ((issubclass, is_subclass), (dataclasses.replace, self._replace))

    def _replace(self, instance: Any, /, **values: Any) -> Any:
        fields = dataclasses.fields(instance.__class__)
        plain = len(fields) == len(instance.__class__.__dataclass_fields__)
        if not (plain and all(each.init for each in fields)):
            refuse(self.recording, "dataclasses.replace is traced only for plain fields")
        kept = {f.name: getattr(instance, f.name) for f in fields if f.name not in values}
        return self.type_of(instance)(**kept, **values)

    def _shared_container(self, reading: Reading, value: Any, origin: Origin) -> Any:
        """One copy of a list or a dictionary, by however many ways it is reached."""
        if isinstance(value, tuple):
            return self.container(reading, value, origin)
        self.reads_state, path = True, path_of(reading)
        if id(value) in self._containers:
            reading.expected.append(Is(self._containers[id(value)][0]))
        elif type(value) is list and path in self._policy.logs - self._policy.whole:
            self._containers[id(value)] = reading, self._log(reading, value, origin)
        elif type(value) is list and len(value) > _LONG_LIST and path not in self._policy.logs:
            self.logs.add(path)
            refuse(self.recording, f"{reading.label} is long")
        else:
            duplicate = self.container(reading, value, origin)
            self._containers[id(value)] = reading, duplicate
            before = items_by_key(duplicate)
            parts = {key: self._known[reading, "item", key][0] for key in before}
            self.changes.watch(Copy(reading, value, duplicate, before, parts))
        return self._containers[id(value)][1]

    def _log(self, reading: Reading, real: list[Any], origin: Origin) -> Log:
        parts: dict[Any, Reading] = {}

        def part(how: str, key: Any, value: Any, label: str) -> Any:
            found = self.read(reading, how, key, value, label, origin)
            parts[key] = self._known[reading, how, key][0]
            return found

        def item(place: int) -> Any:
            least = max(-place, place + 1)
            if len(real) < least:
                misuse()
            reading.expected.append(Passes(lambda other: len(other) >= least))
            return part("item", place, real[place], f"{reading.label}[{place}]")

        def misuse() -> NoReturn:
            self.whole.add(path_of(reading))
            refuse(self.recording, f"it needs all of {reading.label}")

        length = functools.partial(part, "applied", len, len(real), f"len({reading.label})")
        log = Log(self.recording, length, item, misuse)
        self.changes.watch(Copy(reading, real, log.added, {}, parts, is_tail=True))
        return log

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
        return rebuilt(value, items)

    def close(self) -> None:
        """However the function ended, complete the Readings and leave all as it was found."""
        changed = self._classes.undo_changes()
        self.readings += self._classes.readings()
        self.readings += self.changes.readings(may_undo="stores" in self.habits)
        if self._identities:
            self.readings += self._identities.last_readings(self.literals)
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
        scalars = (x for x in self.recording.stand_ins if type(x) is View and x.scalar)
        if "compares identity" in self.habits and any(x.dtype == "bool" for x in scalars):
            raise Refused("`is` may meet a NumPy bool, of which there are just two")
        tells_types = self.habits & {"compares identity", "inspects types"}
        if tells_types and any(is_long_long(found.value) for found in self.inputs.found):
            raise Refused("it could tell a longlong from the int64 that tracing takes it for")
        if tells_types and self.mapped:
            raise Refused("it could tell a memmap from the plain array that tracing takes it for")
        operations = self.recording.root.operations
        calls = LibraryCall in map(type, operations_in(operations))
        may_fail = calls or may_fail_in_a_program(operations) or self.recording.alarm
        if may_fail and "catches" in self.habits:
            raise Refused("a `try` could catch an error that depends on an array's values")
        for reading, dtype, before in self._dtypes:
            if fingerprint(dtype) != before:
                raise Refused(f"it changes the dtype {reading.label}")
        for path, each in self.changes.grown().items():
            if path in self._policy.whole and self.inputs.changes((path, len), len(each.real)):
                raise Refused(f"it reads all of {each.reading.label}, which grows on each call")

    def attribute(self, owner: Reading, target: Any, name: str, origin: Origin) -> Any:
        """`target.name` or ABSENT, where reading it runs none of the user's code."""
        label, parent, how = f"{owner.label}.{name}", owner, "attribute"
        self.reads_state |= not isinstance(target, type | ModuleType)
        if type(on_class(type(target), name)) is functools.cached_property:
            parent, how = self.note("attribute", "__dict__", owner), "entry"
            value = vars(target).get(name, ABSENT)
        elif (obstacle := _obstacle(target, name)) is not None:
            if hasattr(target, "__dict__"):  # Otherwise its type settles it, which is quicker.
                owner.expected.append(Passes(lambda other: _obstacle(other, name) is not None))
            refuse(self.recording, f"{label} {obstacle}")
        else:
            value = getattr(target, name, ABSENT)
            if self._identities and value is not getattr(target, name, ABSENT):  # As a method is.
                return self.stand_in(self.note("attribute", name, owner, label), value, origin)
        if (owner, "attribute", name) not in self._known:
            reading = self.note(how, name, parent, label)
            self._known[owner, "attribute", name] = reading, self.stand_in(reading, value, origin)
        self.changes.note_read(owner, target, name, *self._known[owner, "attribute", name])
        return self._known[owner, "attribute", name][1]

    def of_class(self, holder: Any, *path: str) -> Any:
        """The stand-in for what a class has: a method, or a part of one, as a property's getter."""
        if (id(holder), *path) not in self._known:
            reading, found = self.note("fixed", holder), holder
            for name in path:
                reading = self.note("attribute", name, reading, path[0])
                found = getattr(found, name)
            self._known[id(holder), *path] = reading, self.stand_in(reading, found, "captured")
        return self._known[id(holder), *path][1]

    def rely_on(self, kind: Any, name: str) -> Any:
        """What a class has under a name, or ABSENT. Each call checks that it still has."""
        if (id(kind), "relied on", name) not in self._known:
            found = on_class(kind, name) if isinstance(kind, type) else getattr(kind, name)
            # To ask a class for what it lacks is slow, so the dictionaries of its bases are asked.
            bases = kind.__mro__ if isinstance(kind, type) else kind.__self_class__.__mro__
            for base in (base for base in bases if not base.__flags__ & _IMMUTABLE_TYPE):
                reading = self.note("entry", name, self.note("fixed", vars(base)))
                reading.expected.append(Is(vars(base).get(name, ABSENT)))
            found = found.__func__ if type(found) is staticmethod else found
            self._known[id(kind), "relied on", name] = self.readings[-1], found
        return self._known[id(kind), "relied on", name][1]

    def callable(self, reading: Reading, target: Any, origin: Origin) -> Callable[..., Any] | None:
        """A copy of a function, a method or a partial, that sees only stand-ins."""

        def part(name: str, label: str = reading.label) -> Any:
            return self.read(reading, "attribute", name, getattr(target, name), label, origin)

        if type(target) in (FunctionType, _CachedFunction) and asks_for_a_kind(target):
            reading.expected.append(Is(target))
            return lambda *args, **kwargs: self._fixed(answer(target, args, kwargs))
        if type(target) is Program or (type(target) is Kernel and target.backend):
            reading.expected.append(Is(target))
            return functools.partial(apply, self.recording, functools.partial(call_program, target))
        if type(target) is FunctionType and form_of(target):
            reading.expected.append(Is(target))
            twin = functools.cache(lambda: copy_of(self, reading, target))
            return functools.partial(
                or_its_form, self.recording, target, lambda *args, **kw: twin()(*args, **kw)
            )
        if type(target) is FunctionType:
            return copy_of(self, reading, target)
        if type(target) is MethodType:
            return functools.partial(part("__func__"), part("__self__", "self"))
        if type(target) is functools.partial:
            return functools.partial(part("func"), *part("args"), **part("keywords"))
        if type(target) is _CachedFunction:
            if self._policy.proves_purity:
                return functools.cache(lambda *args, **kwargs: part("__wrapped__")(*args, **kwargs))
            return functools.partial(self._through_cache, reading, target)
        return part("__wrapped__") if isinstance(target, Transparent) else None

    def _through_cache(self, reading: Reading, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Each call asks the real cache, whose answer may be old, or an array that was changed."""
        reading.expected.append(Is(function))
        args, kwargs = pinned(args), {name: pinned(x) for name, x in kwargs.items()}
        args, kwargs = map_leaves(known_functions.unwrapped, (args, kwargs))
        if not all(is_immutable(x) or type(x) is type for x in leaves((args, kwargs))):
            refuse(self.recording, f"{reading.label} is cached, and is given more than constants")
        call = _Calling(args, kwargs, fingerprint((args, tuple(kwargs.items()))))
        if (reading, "applied", call) in self._known:
            return self._known[reading, "applied", call][1]
        reads_state = self._rehearse(function.__wrapped__, args, kwargs)
        if reads_state and (self.inputs.written() or self.changes.first_change()):
            refuse(self.recording, f"{reading.label} is cached, and may read what was just changed")
        return self.read(reading, "applied", call, call(function), reading.label, "captured")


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
