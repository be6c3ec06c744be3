"""The stand-in for an object, which lets through only what can be checked on each call."""

from __future__ import annotations

import functools
import inspect
from abc import ABCMeta
from collections.abc import Callable, Iterable
from enum import Enum
from types import CellType, FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NoReturn, Protocol

from loopfold.adt import Refused
from loopfold.tracing import known_functions
from loopfold.tracing.bytecode import Habit, unmasked
from loopfold.tracing.changes import Changes, on_class
from loopfold.tracing.control.either import cases_of, either
from loopfold.tracing.control.places import UNBOUND, Holder, contents_of
from loopfold.tracing.guards import ABSENT, Equals, Passes, Reading
from loopfold.tracing.inputs import Origin
from loopfold.tracing.recording import Recording
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.tracer import refuse

_PLAIN_LOOKUPS: list[Any] = [
    kind.__getattribute__ for kind in (object, type, ModuleType, SimpleNamespace)
]
_LABELS = ("__name__", "__qualname__", "__version__")
_OF_ENUMS = ("name", "value")
_PLAIN_STORES = (object.__setattr__, SimpleNamespace.__setattr__)
_PLAIN_CONSTRUCTORS = (object.__new__, SimpleNamespace.__new__)


class Transparent:
    """A callable that means the same as its `__wrapped__`, which is traced in its place."""


class Reader(Protocol):
    """What notes each read from outside, and makes its stand-in."""

    recording: Recording
    habits: set[Habit]
    changes: Changes

    def attribute(self, owner: Reading, target: Any, name: str, origin: Origin) -> Any: ...
    def of_class(self, holder: Any, *path: str) -> Any: ...
    def rely_on(self, kind: Any, name: str) -> Any: ...
    def type_of(self, value: Any, /) -> Any: ...
    def callable(self, reading: Reading, target: Any, origin: Origin) -> Any: ...
    def note(self, how: Any, key: Any, parent: Any = None, label: str = "") -> Reading: ...


class ObjectStandIn:
    """The stand-in for a module, a class, a function or any other object."""

    __slots__ = ("__weakref__", "_state")

    def __init__(self, outside: Reader, reading: Reading, target: Any, origin: Origin) -> None:
        state = SimpleNamespace(
            outside=outside, reading=reading, target=target, origin=origin, copy=None, cells={}
        )
        object.__setattr__(self, "_state", state)

    def __getattribute__(self, name: str) -> Any:
        state = _state(self)
        kind = type(state.target)
        if name == "__class__":
            return kind
        if unmasked(name) != name:
            return _special_attribute(self, unmasked(name))
        if name.startswith("__") or kind.__getattribute__ not in _PLAIN_LOOKUPS:
            _refuse(self, f"reads .{name} of")
        _refuse_other_arrays(self)
        if name in _OF_ENUMS and inspect.getattr_static(kind, name, None) is vars(Enum)[name]:
            name = f"_{name}_"
        if type(getattr(kind, name, None)) is property:
            return state.outside.of_class(kind, name, "fget")(self)
        if type(self) is Built:
            stored = contents_of(state.cells.get(name, CellType()))
        else:
            stored = state.outside.changes.stored(state.reading, state.target, name)
        if all(value is not UNBOUND for _, value in cases_of(stored)):
            return stored
        if stored is UNBOUND:
            return _untouched(self, name)
        before = state.outside.attribute(state.reading, state.target, name, state.origin)
        if before is ABSENT or type(self) is Built:
            raise Uncapturable(f"{state.reading.label}.{name} is read where it may not be set")
        cases = [(test, before if x is UNBOUND else x) for test, x in cases_of(stored)]
        return either(state.outside.recording, cases)

    def __setattr__(self, name: str, value: Any) -> None:
        state = _state(self)
        if state.outside.rely_on(type(state.target), "__setattr__") in _PLAIN_STORES:
            _store(self, name, value)
        else:
            _special("__setattr__", f"sets .{name} of")(self, name, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = _state(self)
        if type(state.target) in (type, ABCMeta):
            return _instance(self, args, kwargs)
        if state.copy is None and type(self) is not Built:
            state.copy = state.outside.callable(state.reading, state.target, state.origin)
        if state.copy is None:
            return _special("__call__", "calls")(self, *args, **kwargs)
        return state.copy(*args, **kwargs)

    def __instancecheck__(self, instance: Any) -> bool:
        target = _state(self).target
        if type(target) not in (type, ABCMeta):
            _refuse(self, "tests for instances of")
        if type(instance) is known_functions.NumPyName:
            _refuse(self, "tests whether a NumPy function is an instance of")
        if is_object(instance):  # Its class may yet be registered, or get other bases.
            return _holds(instance, lambda kind: issubclass(kind, target))
        return issubclass(instance.__class__, target)

    def __bool__(self) -> bool:
        for name in ("__bool__", "__len__"):
            if _holds(self, functools.partial(_defines, name)):
                return bool(_special(name, "tests")(self))
        return True


class Built(ObjectStandIn, Holder):
    """An instance that the function makes. Its target is a blank one."""

    __slots__ = ()

    def held(self) -> Iterable[Any]:
        return [_state(self).cells]


def is_object(value: Any) -> bool:
    """Whether a value is one of these stand-ins."""
    return issubclass(type(value), ObjectStandIn)


def attributes_of(built: Built) -> dict[str, Any]:
    """What the function has stored in an instance of its own."""
    return {name: contents_of(cell) for name, cell in _state(built).cells.items()}


def module_of(value: Any) -> ModuleType | None:
    """The module that a value stands for, if any."""
    target = _state(value).target if is_object(value) else None
    return target if type(target) is ModuleType else None


def is_subclass(kind: Any, bases: Any, /) -> bool:
    """The builtin `issubclass`."""
    if type(bases) is tuple:
        return any(is_subclass(kind, base) for base in bases)
    real, base = (
        _state(x).target if is_object(x) else known_functions.unwrapped(x) for x in (kind, bases)
    )
    if not {type(real), type(base)} <= {type, ABCMeta}:
        raise Refused("issubclass is traced only for plain classes")
    holds = issubclass(real, base)
    for each in filter(is_object, (kind, bases)):  # A class may be registered, or get other bases.
        _state(each).reading.expected.append(Passes(lambda _: issubclass(real, base) == holds))
    return holds


def is_callable(value: Any, /) -> bool:
    """The builtin `callable`."""
    if is_object(value):
        return _holds(value, functools.partial(_defines, "__call__"))
    return _defines("__call__", value.__class__)


def _defines(name: str, kind: type) -> bool:
    return on_class(kind, name) is not ABSENT


def _untouched(stand_in: ObjectStandIn, name: str) -> Any:
    """An attribute that the function has not set."""
    state = _state(stand_in)
    kind, outside = type(state.target), state.outside
    found = on_class(kind, name)
    if type(stand_in) is Built and found is not ABSENT and type(found) is not MemberDescriptorType:
        return _bound(stand_in, kind, name, found)
    value = outside.attribute(state.reading, state.target, name, state.origin)
    if value is not ABSENT:
        return value
    if type(found) is functools.cached_property:
        return _bound(stand_in, kind, name, found)
    raise AttributeError(f"{state.reading.label} has no attribute {name!r}")


def _bound(stand_in: ObjectStandIn, holder: Any, name: str, found: Any) -> Any:
    """What was `found` on a class, or on a `super` of one, as the object gives it."""
    state = _state(stand_in)
    of_class, is_class = state.outside.of_class, isinstance(state.target, type)
    if type(found) in (staticmethod, classmethod) or not hasattr(type(found), "__get__"):
        return of_class(holder, name)
    if type(found) is FunctionType or isinstance(found, Transparent):
        method = of_class(holder, name)
        return method if is_class else functools.partial(method, stand_in)
    if type(found) is property and not is_class:
        return of_class(holder, name, "fget")(stand_in)
    if type(found) is functools.cached_property and holder is type(state.target):
        _store(stand_in, name, value := of_class(holder, name, "func")(stand_in))
        return value
    if found in _PLAIN_STORES and not is_class:
        return functools.partial(_store, stand_in)
    if found is not object.__init__:
        _refuse(stand_in, f"reads .{name} of")
    return lambda: None


def _special_attribute(stand_in: ObjectStandIn, name: str) -> Any:
    state = _state(stand_in)
    if name == "__class__":
        return state.outside.type_of(stand_in)
    is_named = type(state.target) in (ModuleType, FunctionType, type, ABCMeta)
    if is_named and name in _LABELS and type(label := getattr(state.target, name, None)) is str:
        state.outside.note("attribute", name, state.reading).expected.append(Equals(label))
        return label
    if name == "__setattr__" and state.target is object:
        return _store
    holder = state.target if isinstance(state.target, type) else type(state.target)
    is_own = holder is not state.target and name in getattr(state.target, "__dict__", ())
    if is_own or type(found := on_class(holder, name)) is not FunctionType:
        _refuse(stand_in, f"reads .{name} of")
    return _bound(stand_in, holder, name, found)


def _store(stand_in: ObjectStandIn, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    state = _state(stand_in)
    kind, outside = type(state.target), state.outside
    found = outside.rely_on(kind, name)
    if type(found) is property and found.fset is not None:
        outside.of_class(kind, name, "fset")(stand_in, value)
        return
    if type(found) is MemberDescriptorType:
        has_room = "__slots__" in vars(found.__objclass__)
    else:
        is_data = hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")
        has_room = kind.__dictoffset__ != 0 and not is_data
    natives = (vars(base).get("__setattr__") for base in kind.__mro__)
    is_plain = all(x is None or x in _PLAIN_STORES or type(x) is FunctionType for x in natives)
    if not (has_room and is_plain) or name.startswith("__"):
        _refuse(stand_in, f"sets .{name} of")
    if type(stand_in) is Built:
        state.cells.setdefault(name, CellType()).cell_contents = value
    else:
        outside.changes.set(state.reading, state.target, name, value)


def _instance(of: ObjectStandIn, args: Any, kwargs: Any) -> Built:
    """A call of a class."""
    kind, outside = _state(of).target, _state(of).outside
    new, init, end = (outside.rely_on(kind, name) for name in ("__new__", "__init__", "__del__"))
    is_plain = type(init) is FunctionType or init is object.__init__ or kind is SimpleNamespace
    if new not in _PLAIN_CONSTRUCTORS or end is not ABSENT or not is_plain:
        _refuse(of, "calls")
    blank = new(kind)
    built = Built(outside, outside.note("fixed", blank, label=kind.__name__), blank, "captured")
    if type(init) is FunctionType:
        if outside.of_class(kind, "__init__")(built, *args, **kwargs) is not None:
            raise TypeError("__init__() should return None")
    elif args or (kwargs and kind is not SimpleNamespace):
        _refuse(of, "calls")
    else:
        for name, value in kwargs.items():
            _store(built, name, value)
    return built


class Super(Holder):
    """What `super` gives."""

    __slots__ = ("_state",)

    def __init__(self, start: Any, instance: Any) -> None:
        if not (is_object(start) and is_object(instance)):
            raise TypeError("super() is traced only for an instance of a class written in Python")
        object.__setattr__(self, "_state", (_state(start).target, instance))

    def held(self) -> Iterable[Any]:
        return _state(self)[1:]  # type: ignore[no-any-return]

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return super
        (start, instance), name = _state(self), unmasked(name)
        kind = target if isinstance(target := _state(instance).target, type) else type(target)
        later = kind.__mro__[kind.__mro__.index(start) + 1 :]
        found = next((vars(base)[name] for base in later if name in vars(base)), ABSENT)
        if found is ABSENT:
            _refuse(instance, f"reads .{name} of the bases of")
        if type(found) not in (FunctionType, staticmethod, classmethod, property):
            _state(instance).outside.rely_on(_after(start, kind), name)
        return _bound(instance, _after(start, kind), name, found)


_after: Callable[[Any, Any], Any] = functools.lru_cache(256)(super)
"""The same object each time, so that traces agree on how a value is reached."""


def _holds(stand_in: ObjectStandIn, test: Callable[[Any], bool]) -> bool:
    """The answer to a question about the object's class, which each call will ask again."""
    state = _state(stand_in)
    answer = test(type(state.target))
    state.reading.expected.append(Passes(lambda value: test(type(value)) == answer))
    return answer


def _state(stand_in: Any) -> Any:
    return object.__getattribute__(stand_in, "_state")


def _refuse(stand_in: ObjectStandIn, verb: str) -> NoReturn:
    state = _state(stand_in)
    _refuse_other_arrays(stand_in)
    # `abs` has the type of `print`, and must not share its refusal.
    state.reading.expected.append(Passes(lambda value: not known_functions.is_known(value)))
    refuse(state.outside.recording, f"it {verb} {state.reading.label}, which cannot be traced")


def _refuse_other_arrays(stand_in: ObjectStandIn) -> None:
    """Their methods lead only to compiled code, where a refusal would say less."""
    state = _state(stand_in)
    if str((kind := type(state.target)).__module__).partition(".")[0] in ("pandas", "xarray"):
        reason = f"{state.reading.label} is a {kind.__name__}; pass a NumPy array in its place"
        refuse(state.outside.recording, reason)


def _special(name: str, verb: str) -> Callable[..., Any]:
    """A special method that runs the object's own, if that is written in Python."""

    def compares_by_identity(kind: Any) -> bool:
        return kind.__eq__ is object.__eq__ and getattr(kind, name) is getattr(object, name)

    def method(self: ObjectStandIn, /, *args: Any, **kwargs: Any) -> Any:
        state = _state(self)
        _refuse_other_arrays(self)
        found = on_class(kind := type(state.target), name)
        if name in ("__eq__", "__ne__") and _holds(self, compares_by_identity):
            state.outside.habits.add("compares identity")
            return (name == "__eq__") if self is args[0] else NotImplemented
        if verb == _COMPUTES and args:
            other = args[0].__class__ if is_object(args[0]) else kind
            if other is not kind and issubclass(other, kind):  # Python may ask that one first.
                _refuse(self, verb)
            if state.outside.rely_on(kind, name) is ABSENT:
                return NotImplemented
        if type(found) is not FunctionType and not isinstance(found, Transparent):
            _refuse(self, verb)
        return state.outside.of_class(kind, name)(self, *args, **kwargs)

    return method


_COMPUTES = "computes with"
_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor"
for _verb, _names in {
    "changes": "delattr setitem delitem",
    "looks into": "getitem len iter next contains",
    "compares": "eq ne hash lt le gt ge",
    "formats": "str repr format",
    "enters": "enter exit",
    _COMPUTES: "neg pos abs invert " + " ".join(f"{x} r{x} i{x}" for x in _BINARY.split()),
}.items():
    for _name in _names.split():
        setattr(ObjectStandIn, f"__{_name}__", _special(f"__{_name}__", _verb))
