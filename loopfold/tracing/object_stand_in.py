"""The stand-in for an object, which lets through only what can be checked on each call."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from enum import Enum
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NoReturn, Protocol

from loopfold.tracing import known_functions
from loopfold.tracing.bytecode import Habit
from loopfold.tracing.guards import Passes, Reading
from loopfold.tracing.inputs import Origin
from loopfold.tracing.recording import Recording
from loopfold.tracing.tracer import Tracer, refuse

_PLAIN_LOOKUPS: list[Any] = [
    kind.__getattribute__ for kind in (object, type, ModuleType, SimpleNamespace)
]
_OF_ENUMS = ("name", "value")
_PLAIN_STORES = (object.__setattr__, SimpleNamespace.__setattr__)


class Reader(Protocol):
    """What notes each read from outside, and makes its stand-in."""

    recording: Recording
    habits: set[Habit]

    def attribute(self, owner: Reading, target: Any, name: str, origin: Origin) -> Any: ...
    def of_class(self, target: Any, name: str) -> Any: ...
    def callable(self, reading: Reading, target: Any, origin: Origin) -> Any: ...


class ObjectStandIn:
    """The stand-in for a module, a class, a function or any other object."""

    __slots__ = ("__weakref__", "_state")

    def __init__(self, outside: Reader, reading: Reading, target: Any, origin: Origin) -> None:
        state = SimpleNamespace(
            outside=outside, reading=reading, target=target, origin=origin, copy=None
        )
        object.__setattr__(self, "_state", state)

    def __getattribute__(self, name: str) -> Any:
        state = _state(self)
        kind = type(state.target)
        if name == "__class__":
            return kind
        if name.startswith("__") or kind.__getattribute__ not in _PLAIN_LOOKUPS:
            _refuse(self, f"reads .{name} of")
        if name in _OF_ENUMS and inspect.getattr_static(kind, name, None) is vars(Enum)[name]:
            name = f"_{name}_"
        if type(getattr(kind, name, None)) is property:
            return state.outside.of_class(state.target, name)(self)
        return state.outside.attribute(state.reading, state.target, name, state.origin)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = _state(self)
        if state.copy is None:
            state.copy = state.outside.callable(state.reading, state.target, state.origin)
        if state.copy is None:
            return _special("__call__", "calls")(self, *args, **kwargs)
        return state.copy(*args, **kwargs)

    def __instancecheck__(self, instance: Any) -> bool:
        target = _state(self).target
        if type(target) is not type and getattr(target, "__module__", "") != "numbers":
            _refuse(self, "tests for instances of")
        if type(instance) is known_functions.NumPyName:
            _refuse(self, "tests whether a NumPy function is an instance of")
        if type(instance) is ObjectStandIn:  # Its class may yet be registered, or get other bases.
            return _holds(instance, lambda kind: issubclass(kind, target))
        return issubclass(instance.__class__, target)

    def __bool__(self) -> bool:
        if _holds(self, lambda kind: hasattr(kind, "__bool__") or hasattr(kind, "__len__")):
            _refuse(self, "tests")
        return True


def _holds(stand_in: ObjectStandIn, test: Callable[[Any], bool]) -> bool:
    """The answer to a question about the object's class, which each call will ask again."""
    state = _state(stand_in)
    answer = test(type(state.target))
    state.reading.expected.append(Passes(lambda value: test(type(value)) == answer))
    return answer


def _state(stand_in: ObjectStandIn) -> Any:
    return object.__getattribute__(stand_in, "_state")


def _refuse(stand_in: ObjectStandIn, verb: str) -> NoReturn:
    state = _state(stand_in)
    # `abs` has the type of `print`, and must not share its refusal.
    state.reading.expected.append(Passes(lambda value: not known_functions.is_known(value)))
    refuse(state.outside.recording, f"it {verb} {state.reading.label}, which cannot be traced")


def _holds_already(stand_in: ObjectStandIn, name: str, value: Any) -> bool:
    target = _state(stand_in).target
    plain = name in getattr(target, "__dict__", ()) and not hasattr(type(target), name)
    return plain and type(value) is Tracer and getattr(stand_in, name) is value


def _special(name: str, verb: str) -> Callable[..., Any]:
    """A special method that runs the object's own, if that is written in Python."""

    def compares_by_identity(kind: Any) -> bool:
        return kind.__eq__ is object.__eq__ and getattr(kind, name) is getattr(object, name)

    def method(self: ObjectStandIn, /, *args: Any, **kwargs: Any) -> Any:
        state = _state(self)
        found = inspect.getattr_static(type(state.target), name, None)
        if name in ("__eq__", "__ne__") and _holds(self, compares_by_identity):
            state.outside.habits.add("compares identity")
            return (name == "__eq__") if self is args[0] else NotImplemented
        if (
            name == "__setattr__"
            and _holds(self, lambda kind: kind.__setattr__ in _PLAIN_STORES)
            and _holds_already(self, *args)
        ):
            return None  # The second half of `self.array += x`.
        if type(found) is not FunctionType:
            _refuse(self, verb)
        return state.outside.of_class(state.target, name)(self, *args, **kwargs)

    return method


for _verb, _names in {
    "changes": "setattr delattr setitem delitem",
    "looks into": "getitem len iter next contains",
    "compares": "eq ne hash",
    "formats": "str repr format",
    "enters": "enter exit",
}.items():
    for _name in _names.split():
        setattr(ObjectStandIn, f"__{_name}__", _special(f"__{_name}__", _verb))
