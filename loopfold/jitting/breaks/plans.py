"""Which stretches of a function compile. That is found out as it runs, longest first."""

import ast
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from loopfold.adt import Refusal
from loopfold.backends.devices import WrongDevice
from loopfold.jitting.breaks.outlining import PLAN, Outliner, Step, can_outline
from loopfold.jitting.breaks.stretches import TOO_SMALL, Declined, Stretch
from loopfold.jitting.kernels import PASSING
from loopfold.tracing.changes import on_class
from loopfold.tracing.control.liveness import Names, assigned, live_before
from loopfold.tracing.control.source import compiled_like, definition_of
from loopfold.tracing.control.syntax import FLOW

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_LONGEST_REST = 1024
_MOST_PLANS = 1024
"""A program may make new code for ever."""
_EMPTY = CellType()


class Breaks:
    """The Plans of a jitted function and of the helpers that it calls."""

    def __init__(self, function: Any, backend: str | None) -> None:
        self.backend, self._package = backend, _package_of(function)
        self._plans: dict[CodeType, Plan | None] = {}
        self.found: dict[tuple[str | None, int | None], Refusal] = {}
        """Why each line runs in Python. The first cause is the one in the user's own names."""
        self.compiled: dict[tuple[str, int, int], None] = {}
        """The file, and the first and last line, of each stretch that has run as a kernel."""
        self.kernel_calls, self.has_work, self.is_tried = 0, False, False

    def stepwise(self, function: Any) -> Callable[..., Any] | None:
        """What does the same as a Python function, compiling what it can."""
        if type(function) is MethodType:
            inner = self.stepwise(function.__func__)
            return inner and MethodType(inner, function.__self__)
        if type(function) is partial:
            inner = self.stepwise(function.func)
            return inner and partial(inner, *function.args, **function.keywords)
        if type(function) is not FunctionType:
            is_python = type(getattr(type(function), "__call__", None)) is FunctionType  # noqa: B004
            method = is_python and on_class(type(function), "__call__")  # It may be static.
            if type(method) is not FunctionType:
                return None
            return self.stepwise(MethodType(method, function))
        code = function.__code__
        if code not in self._plans and len(self._plans) < _MOST_PLANS:
            self._plans[code] = self._plan(function)
        plan = self._plans.get(code)
        return plan.version_of(function) if plan else None

    def _plan(self, function: FunctionType) -> "Plan | None":
        """Another package's functions are left as they are."""
        code, package = function.__code__, _package_of(function)
        is_foreign = code.co_filename.startswith(_LIBRARIES) or package == "loopfold"
        if is_foreign and package != self._package:
            return None
        with suppress(SyntaxError, RecursionError):  # Python limits how deep code may be.
            definition = definition_of(code, function.__globals__)
            if definition and can_outline(definition, code):
                return Plan(self, function, definition)
        return None


def _package_of(function: Any) -> str:
    return (getattr(function, "__module__", None) or "").partition(".")[0]


class _Patience:
    """What keeps failing to pay is tried ever more seldom, so that asking costs next to nothing."""

    __slots__ = ("calls", "left", "rest")

    def __init__(self) -> None:
        self.left, self.rest, self.calls = 0, 0, -1

    def note(self, paid: bool) -> None:
        self.rest = 0 if paid else min(2 * self.rest + 1, 4 * _LONGEST_REST)
        self.left = self.rest // 4


class Plan:
    """The stretches of one function."""

    def __init__(self, breaks: Breaks, function: FunctionType, definition: ast.FunctionDef) -> None:
        self._breaks, code = breaks, function.__code__
        nothing = tuple(CellType() for _ in code.co_freevars)  # A closure holds one call's data.
        self._function = FunctionType(code, function.__globals__, closure=nothing)
        self._outline = Outliner(definition, code)
        definition.body = self._outline.body
        self._code = compiled_like(code, definition, (*code.co_freevars, PLAN))
        self._cell = CellType(self)
        self._blocks = [_Patience() for _ in self._outline.blocks]
        self._starts = [
            [_Start(_longest(steps[first:])) for first in range(len(steps))]
            for steps in self._outline.blocks
        ]

    def version_of(self, function: FunctionType) -> FunctionType:
        """A function with this code, and with that one's closure and defaults."""
        if self.rests(0) or function.__globals__ is not self._function.__globals__:
            return function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple([cells.get(name, self._cell) for name in self._code.co_freevars])
        twin = FunctionType(self._code, function.__globals__, None, function.__defaults__, closure)
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin

    def start(self, variables: FunctionType) -> "Steps":
        """Begin a call, given a lambda that mentions all its variables."""
        names, cells = variables.__code__.co_freevars, variables.__closure__ or ()
        return Steps(self, dict(zip(names, cells, strict=True)))

    def callee(self, function: Any) -> Any:
        """What a statement that runs in Python calls."""
        return self._breaks.stepwise(function) or function

    def rests(self, block: int) -> bool:
        """Whether to run a block as it was written, since no kernel ran in its last passes."""
        patience, calls = self._blocks[block], self._breaks.kernel_calls
        if patience.left > 0:
            patience.left -= 1
            return True
        patience.note(paid=patience.calls != calls)
        patience.calls = calls
        return False

    def run(self, block: int, first: int, cells: dict[str, CellType]) -> int:
        """Run the statements from one on as a kernel, and say how many."""
        start = self._starts[block][first]
        if start.left > 0:
            start.left -= 1
            return 0
        while length := start.length:
            steps = self._outline.blocks[block][first : first + length]
            try:
                self._run(start, steps, cells)
            except Declined as declined:
                if declined.refusal is TOO_SMALL or declined.refusal in PASSING:
                    break
                self._shorten(self._starts[block][first:], steps, declined)
            except (WrongDevice, RecursionError):
                break
            except NameError as error:
                if error.name != FLOW:
                    raise
                break
            else:
                start.note(paid=True)
                return length
        start.note(paid=False)
        return 0

    def _shorten(self, starts: list["_Start"], steps: Sequence[Step], declined: Declined) -> None:
        start, refusal, reached = starts[0], declined.refusal, declined.reached
        if reached is not None and reached < len(steps):
            for place in range(1, reached):  # These would only run into the same statement.
                starts[place].shorten(min(starts[place].length, reached - place))
        # A trace that got to the end could not hand back what its last statement made.
        # Without a place, the fault is in compiling, which is too slow to try for each length.
        start.shorten(len(steps) // 2 if reached is None else min(len(steps) - 1, reached))
        if not start.length:
            if refusal.line is None:
                line = steps[0].statement.lineno
                refusal = replace(refusal, file=self._code.co_filename, line=line)
            refusal = replace(refusal, reason=refusal.reason.replace("it returns", "it makes"))
            self._breaks.found.setdefault((refusal.file, refusal.line), refusal)

    def _run(self, start: "_Start", steps: Sequence[Step], cells: dict[str, CellType]) -> None:
        breaks = self._breaks
        if (names := start.names.get(len(steps))) is None:
            names = start.names[len(steps)] = self._variables(steps, frozenset(cells))
        inputs, outputs, dead = names
        given = {name: cell.cell_contents for name in inputs if (cell := cells[name]) != _EMPTY}
        if (stretch := start.stretches.get(key := (len(steps), *given))) is None:
            parts = [step.statement for step in steps], [*given], {*inputs} - {*given}, outputs
            stretch = Stretch(self._function, *parts, self._outline.declarations, breaks.backend)
            start.stretches[key], breaks.is_tried = stretch, True
        try:
            results = stretch(*given.values())
        finally:
            breaks.has_work |= stretch.has_work
        for name, value in zip(outputs, results, strict=True):
            cells[name].cell_contents = value
        for name in dead:  # What it held is let go, which may close a file.
            cells[name].cell_contents = None
        breaks.kernel_calls += 1
        breaks.compiled[stretch.lines] = None

    def _variables(self, steps: Sequence[Step], own: Names) -> tuple[list[str], ...]:
        """Those that a stretch reads, those that it gives, and those that it binds to no end."""
        statements = [step.statement for step in steps]
        outputs = assigned(*statements) & steps[-1].live & own
        read = live_before(statements, outputs)
        read |= {"__class__", self._code.co_varnames[0]} if "super" in read else set()
        dead = assigned(*(s for s in statements if isinstance(s, ast.Assign))) - outputs
        return tuple(sorted(names & own) for names in (read, outputs, dead))


def _longest(steps: Sequence[Step]) -> int:
    ends = (
        n + step.may_compile for n, step in enumerate(steps) if step.is_last or not step.may_compile
    )
    return next(ends, len(steps))


class _Start(_Patience):
    """The stretch that begins at one statement."""

    __slots__ = ("length", "names", "stretches")

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length
        self.names: dict[int, tuple[list[str], ...]] = {}
        """Its variables, by its length."""
        self.stretches: dict[tuple[Any, ...], Stretch] = {}
        """By its length, and by those of the variables that are bound."""

    def shorten(self, length: int) -> None:
        if length < self.length:
            self.length, self.stretches = length, {}


class Steps:
    """One call of a function that has a Plan."""

    __slots__ = ("_cells", "_done", "_run", "rests")

    def __init__(self, plan: Plan, cells: dict[str, CellType]) -> None:
        self._run, self.rests, self._cells, self._done = plan.run, plan.rests, cells, 0

    def leaves(self, block: int, place: int) -> bool:
        """Whether a statement is left to Python."""
        self._done = self._done or self._run(block, place, self._cells)
        if not self._done:
            return True
        self._done -= 1
        return False
