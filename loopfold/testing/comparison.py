"""Running two programs on one set of arguments, and saying how their outputs differ."""

from collections.abc import Iterator, Mapping
from math import inf
from operator import index
from typing import Any

import numpy as np

from loopfold.adt import OpCall, Program, postorder
from loopfold.testing.intervals import ON_INTERVALS
from loopfold.testing.oracle import PythonProgram, UninitialisedRead
from loopfold.testing.regrouping import reductions

NO_MEANING = (
    *(ArithmeticError, AssertionError, IndexError, ValueError, MemoryError),
    UninitialisedRead,
)
_EXTREMES = {"maximum", "minimum", "fmax", "fmin"}  # These leave the sign of a zero open.
_MOST_OVERHEAD = 64  # A tile's guards may idle through many iterations for each that works.
_MOST_TRIPS = 10_000  # Of all the Whiles in a run. On made-up arguments one may never end.


class TooLong(Exception):
    """A run would take more loop iterations than it was allowed."""


class _Endless(TooLong):
    """A While has gone on for too long."""


class _Meter:
    """Counts iterations, and stops a nest as soon as it looks too long."""

    def __init__(self, limit: float) -> None:
        self.iterations, self._limit, self._around = 0, limit, 1
        self.trips_left = _MOST_TRIPS

    @property
    def names(self) -> dict[str, Any]:
        """What it takes the place of."""
        return {"range": self.range, "__goes_on__": self.goes_on}

    def goes_on(self, condition: Any) -> bool:
        holds = bool(condition)
        self.iterations, self.trips_left = self.iterations + holds, self.trips_left - holds
        if self.trips_left < 0:
            raise _Endless("a While does not seem to end")
        return holds

    def range(self, start: int, stop: int) -> Iterator[Any]:
        trips, around = max(index(stop) - index(start), 0), self._around
        if max(self.iterations + trips, around * trips) > self._limit:
            raise TooLong("it takes too many iterations")
        self.iterations, self._around = self.iterations + trips, around * trips
        yield from map(np.int64, range(start, stop))
        self._around = around


class Comparison:
    """Two programs, with a record of what has been compared so far and at what cost."""

    def __init__(self, before: Program, after: Program) -> None:
        regroupable = reductions(before, may_fuse="fma" in _float_operators(before, after))
        self._before, self._after = PythonProgram(before, regroupable), PythonProgram(after)
        self._arithmetic = ON_INTERVALS if regroupable else {}
        self._zeros_vary = not _EXTREMES.isdisjoint(_float_operators(before))
        self.signature = self._before.signature
        self.iterations = 0
        """Loop iterations of both programs, in all runs."""
        self.in_doubt: dict[str, bool] = {}
        """For each output, whether regrouping could have given it any value in every run."""

    def difference(self, arguments: Mapping[str, Any], limit: float = inf) -> str | None:
        """How `after` departs from `before`. Raises what `before` raises, or TooLong."""
        first, second = _Meter(limit), _Meter(limit * _MOST_OVERHEAD)
        try:
            expected = self._before.execute(arguments, True, **first.names, **self._arithmetic)
            second.trips_left += first.iterations * _MOST_OVERHEAD
            try:
                actual = self._after.execute(arguments, False, **second.names)
            except _Endless:
                return "a While now does not seem to end"
            except (*NO_MEANING, NameError, TypeError) as error:
                return f"the program now fails with {type(error).__name__}: {error}"
        finally:
            self.iterations += first.iterations + second.iterations
        for name, tensor in expected.items():
            old, new = tensor.array, actual[name].array
            if old.shape != new.shape:
                return f"{name} had shape {old.shape} and now has {new.shape}"
            agrees, unknown = np.array(self._same_bits(old, new)), 0
            for place, interval in getattr(tensor, "intervals", {}).items():
                unknown += interval.radius == inf
                agrees[place] |= interval.holds(new[place].item())
            if old.size:
                self.in_doubt[name] = self.in_doubt.get(name, True) and unknown == old.size
            for place in np.argwhere(~agrees)[:1]:
                at, element = tuple(place), ", ".join(map(str, place)) or "()"
                return f"{name}[{element}] was {old[at]!s} and is now {new[at]!s}"
        return None

    def _same_bits(self, old: Any, new: Any) -> Any:
        if old.dtype.kind == "c":
            return self._same_bits(old.real, new.real) & self._same_bits(old.imag, new.imag)
        same = old == new
        if old.dtype.kind == "f" and not self._zeros_vary:
            same &= np.signbit(old) == np.signbit(new)
        return same | ((old != old) & (new != new))


def _float_operators(*programs: Program) -> set[str]:
    calls = (node for node in postorder(*programs) if isinstance(node, OpCall))
    return {call.op for call in calls if call.dtype.kind == "f"}
