"""Running a program on numbers that are known only to lie in an interval.

What is computed from an interval is computed at its ends. All other numbers stay plain.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from loopfold.testing.oracle.tensors import CheckedTensor, call
from loopfold.testing.oracle.vocabulary import FUNCTIONS

_PERIODIC = (np.sin, np.cos, np.tan, np.remainder, np.fmod)
_WIDEST_PERIODIC = 0.01
_CALL_TRIALS = 4


class Undecided(ArithmeticError):
    """A branch, a bound or an index depends on the order of a sum."""


class Interval(NDArrayOperatorsMixin):
    """A number as the program computed it, and the least and the most that it might have been.

    The result of a sum or a product keeps its `tally`, for the next term to add to.
    For a complex number, `low` and `high` are -r and r, and it lies within r of its value.
    """

    __slots__ = ("high", "low", "tally", "value")

    def __init__(self, value: Any, low: float, high: float, tally: Any = None) -> None:
        self.value, self.low, self.high, self.tally = value, low, high, tally

    @property
    def radius(self) -> float:
        """How far it may be from its value. Infinite where nothing is known."""
        if not self.low < self.high:
            return 0.0
        width = max(self.high - _centre(self.value), _centre(self.value) - self.low)
        return width if width < math.inf else math.inf

    def holds(self, number: Any) -> bool:
        """Whether it might have been this number."""
        place = abs(number - complex(self.value)) if isinstance(number, complex) else number
        return self.radius == math.inf or bool(self.low <= place <= self.high)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> Any:
        return at_the_ends(ufunc, *operands)

    def __bool__(self) -> bool:
        raise Undecided("its course depends on the order of a float sum")

    __index__ = __bool__


def _centre(value: Any) -> float:
    return 0.0 if isinstance(value, np.complexfloating) else float(value)


def around(value: Any, radius: float, tally: Any = None) -> Interval:
    """A number that might have been this far off."""
    return Interval(value, _centre(value) - radius, _centre(value) + radius, tally)


def unknown(value: Any, tally: Any = None) -> Interval:
    """A number that might have been anything."""
    return Interval(value, -math.inf, math.inf, tally)


def value_of(number: Any) -> Any:
    """What the program computed, for an interval or a plain number."""
    return number.value if type(number) is Interval else number


def radius_of(number: Any) -> float:
    """An interval's radius, and 0 for a plain number."""
    return number.radius if type(number) is Interval else 0.0


@cache
def limits_of(dtype: np.dtype[Any]) -> tuple[float, float, float]:
    """A float type's epsilon, its least normal number and its greatest."""
    limits = np.finfo(dtype)
    return float(limits.eps), float(limits.tiny), float(limits.max)


def at_the_ends(function: Callable[..., Any], *operands: Any) -> Any:
    """A function of numbers, of which some may be intervals."""
    values = list(map(value_of, operands))
    value, widest = function(*values), max(map(radius_of, operands))
    if not widest:
        return value
    if widest == math.inf or (function in _PERIODIC and widest > _WIDEST_PERIODIC):
        return unknown(value)
    cases = product(*(_telling_points(operand, values) for operand in operands))
    results = [value.item(), *(function(*case).item() for case in cases)]
    if value.dtype.kind == "c":  # Twice as far, since a few points do not cover a disc.
        reach = 2 * float(np.max(np.abs(np.array(results) - results[0])))
        wobble = 4 * limits_of(value.dtype)[0] * float(abs(value))
        return around(value, reach + wobble) if reach + wobble < math.inf else unknown(value)
    low, high = min(results), max(results)
    if all(map(math.isnan, results)):
        return value
    if any(map(math.isnan, results)) or (low < high and value.dtype.kind != "f"):
        return unknown(value)
    if low == high:
        return value
    wobble = 2 * limits_of(value.dtype)[0]  # NumPy's elementary functions are not quite monotonic.
    return Interval(value, low - wobble * abs(low), high + wobble * abs(high))


def _telling_points(operand: Any, neighbours: Sequence[Any]) -> list[Any]:
    """An interval's ends, and the points inside where a function may jump: zero, and a tie."""
    if not radius_of(operand):
        return [value_of(operand)]
    if isinstance(operand.value, np.complexfloating):
        corners = (operand.radius * turn for turn in (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j))
        has_zero = abs(operand.value) < operand.radius
        return [
            *(operand.value + corner for corner in corners),
            *[0 * operand.value] * int(has_zero),
        ]
    others = (float(each.real) for each in neighbours if each is not operand.value)
    inside = [point for point in (0.0, *others) if operand.low < point < operand.high]
    return list(map(type(operand.value), (operand.low, operand.high, *inside)))


class IntervalTensor(CheckedTensor):
    """A tensor of which some elements are intervals."""

    def __init__(self, name: str, array: Any, unset: Any = None) -> None:
        super().__init__(name, array, unset)
        self.intervals: dict[tuple[int, ...], Interval] = {}

    def __getitem__(self, index: Any) -> Any:
        value = CheckedTensor.__getitem__(self, index)
        return self.intervals.get(_place(index), value) if self.intervals else value

    def __setitem__(self, index: Any, number: Any) -> None:
        CheckedTensor.__setitem__(self, index, value_of(number))
        if type(number) is Interval:
            self.intervals[_place(index)] = number
        elif self.intervals:
            self.intervals.pop(_place(index), None)


def _place(index: Any) -> tuple[int, ...]:
    return index if type(index) is tuple else (index,)


def _call(name: str, inputs: Sequence[Any], outputs: Sequence[Any], /, **keywords: Any) -> None:
    """`call`, with the doubt in its results judged by shaking its inputs."""
    tensors = [each for each in inputs if isinstance(each, IntervalTensor)]
    doubt = max((x.radius for tensor in tensors for x in tensor.intervals.values()), default=0)
    generator, shaken_results = np.random.default_rng(0), []
    for _ in range(_CALL_TRIALS if 0 < doubt < math.inf else 0):
        shaken = [_shaken(each, generator) if each in tensors else each for each in inputs]
        call(name, shaken, outputs, **keywords)
        shaken_results.append([tensor.array.copy() for tensor in outputs])
    call(name, inputs, outputs, **keywords)
    for number, tensor in enumerate(outputs):
        array, tensor.intervals = tensor.array, {}
        moves = [np.max(abs(1.0 * array - each[number]), initial=0) for each in shaken_results]
        radius = 8 * float(np.max(moves)) if moves else doubt
        for place, value in np.ndenumerate(array) if radius else ():
            is_bounded = array.dtype.kind in "fc" and radius < math.inf
            tensor.intervals[place] = around(value, radius) if is_bounded else unknown(value)


def _shaken(tensor: IntervalTensor, generator: np.random.Generator) -> Any:
    array = tensor.array.copy()
    for place, interval in tensor.intervals.items():
        end = interval.low if generator.random() < 0.5 else interval.high
        array[place] = interval.value + end if array.dtype.kind == "c" else end
    return array


ON_INTERVALS: dict[str, Any] = {
    "tensor": IntervalTensor,
    "call": _call,
    "ops": SimpleNamespace(
        **{
            name: function if isinstance(function, np.ufunc) else partial(at_the_ends, function)
            for name, function in FUNCTIONS.items()
        }
    ),
}
"""What `PythonProgram.execute` needs to run a program whose accumulations give intervals."""
