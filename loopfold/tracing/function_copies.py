"""Copies of the user's functions, which see only stand-ins."""

import inspect
import sys
from importlib.util import resolve_name
from types import CellType, CodeType, FunctionType
from typing import Any

from loopfold.adt import Refused
from loopfold.tracing.bytecode import for_stand_ins, habits, literals, unmasked, untraceable
from loopfold.tracing.control.syntax import FLOW, MADE
from loopfold.tracing.guards import ABSENT, Is, Reading
from loopfold.tracing.object_stand_in import Super
from loopfold.tracing.plain_data import is_long_long
from loopfold.tracing.tracer import refuse


def copy_of(outside: Any, reading: Reading, function: FunctionType) -> FunctionType:
    """A twin whose globals, cells and defaults are stand-ins, and whose loops are captured."""
    code = function.__code__
    for name in ("__code__", "__globals__"):
        outside.note("attribute", name, reading).expected.append(Is(getattr(function, name)))
    outside.home = outside.home or getattr(users_code(function), "co_filename", None)
    if (refusal := untraceable(code)) is not None:
        raise Refused(refusal)
    outside.habits |= habits(code)
    outside.literals += literals(code)
    outside.meets_long_long |= any(map(is_long_long, literals(code)))
    cells = []
    closure = outside.note("attribute", "__closure__", reading) if code.co_freevars else None
    for place, cell in enumerate(function.__closure__ or ()):
        holder, name = outside.note("item", place, closure), code.co_freevars[place]
        contents = ABSENT if cell == CellType() else cell.cell_contents
        value = outside.read(holder, "contents", None, contents, name, "captured")
        cells.append(CellType() if value is ABSENT else CellType(value))
    code = for_stand_ins(outside.recording.flow.code_for(function))
    twin = FunctionType(code, _Globals(outside, function), closure=tuple(cells))
    for name in ("__defaults__", "__kwdefaults__"):
        if defaults := getattr(function, name):
            found = outside.read(reading, "attribute", name, defaults, "default", "captured")
            setattr(twin, name, found)
    return twin


def traced_super(*args: Any) -> Super:
    """Like the builtin, it finds its arguments in the method that calls it."""
    if not args:
        frame: Any = sys._getframe(1)
        namespace = frame.f_globals
        while frame.f_globals is not namespace or MADE in frame.f_code.co_varnames:
            frame = frame.f_back
        if not frame.f_code.co_argcount or "__class__" not in frame.f_code.co_freevars:
            raise RuntimeError("super(): no arguments")
        args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    return Super(*args)


class _Globals(dict[str, Any]):
    """The globals of a copied function. Python asks here for builtins as well."""

    def __init__(self, outside: Any, function: Any) -> None:
        super().__init__({FLOW: outside.recording.flow}, __builtins__={"__import__": self._import})
        self._outside, self._tables = outside, (function.__globals__, function.__builtins__)

    def __missing__(self, name: str) -> Any:
        for table in self._tables:
            if (found := self._outside.entry(table, unmasked(name))) is not ABSENT:
                return found
        raise KeyError(name)

    def _import(self, name: str, _: Any, __: Any, names: Any = (), level: int = 0) -> Any:
        if level:
            name = resolve_name("." * level + name, self._tables[0].get("__package__"))
        if self._outside.entry(sys.modules, name) is ABSENT:
            refuse(self._outside.recording, f"it imports {name}")
        return self._outside.entry(sys.modules, name if names else name.partition(".")[0])


def users_code(function: Any) -> CodeType | None:
    """The code under a function's decorators, unless it is loopfold's own."""
    function = inspect.unwrap(function)
    ours = (getattr(function, "__module__", None) or "").startswith("loopfold.")
    return None if ours else getattr(function, "__code__", None)
