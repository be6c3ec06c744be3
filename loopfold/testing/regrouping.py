"""How far regrouping a program's float sums and products may move each of its results.

The program runs on intervals. An accumulation gives the interval that holds its result in every
order, fused or not, and what is computed from an interval is computed at its ends. All other
numbers stay plain, and so must be matched bit for bit.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from loopfold.adt import Load, OpCall, Program, Store, postorder
from loopfold.testing.oracle.tensors import CheckedTensor, call
from loopfold.testing.oracle.vocabulary import FUNCTIONS, fma

_GRID = 256  # Multiples of 1/256 add up exactly, in any order, until their sum grows large.
_PERIODIC = (np.sin, np.cos, np.tan, np.remainder, np.fmod)
_WIDEST_PERIODIC = 0.01
_CALL_TRIALS = 4


class Undecided(ArithmeticError):
    """A branch, a bound or an index depends on the order of a sum."""


class _Tally(NamedTuple):
    """What bounds the rounding of a sum or a product, whatever the order of its terms."""

    op: str
    terms: int
    largest: float
    """No partial result is larger."""
    inherited: float
    """The doubt in the terms themselves: absolute in a sum, relative in a product."""
    smallest: float = 1.0
    """No partial product is smaller, unless it is zero."""
    on_grid: bool = False
    fusable: bool = False


class Interval(NDArrayOperatorsMixin):
    """A number as the program computed it, and the least and the most that it might have been."""

    __slots__ = ("high", "low", "tally", "value")

    def __init__(self, value: Any, low: float, high: float, tally: _Tally | None = None) -> None:
        self.value, self.low, self.high, self.tally = value, low, high, tally

    @property
    def radius(self) -> float:
        """How far it may be from its value. Infinite where nothing is known."""
        if not self.low < self.high:
            return 0.0
        width = max(self.high - float(self.value), float(self.value) - self.low)
        return width if width < math.inf else math.inf

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **_: Any) -> Any:
        return _at_the_ends(ufunc, *operands)

    def __bool__(self) -> bool:
        raise Undecided("its course depends on the order of a float sum")

    __index__ = __bool__


def _unknown(value: Any, tally: _Tally | None = None) -> Interval:
    return Interval(value, -math.inf, math.inf, tally)


def _value(number: Any) -> Any:
    return number.value if type(number) is Interval else number


def _radius(number: Any) -> float:
    return number.radius if type(number) is Interval else 0.0


@cache
def _limits(dtype: np.dtype[Any]) -> tuple[float, float, float]:
    limits = np.finfo(dtype)
    return float(limits.eps), float(limits.tiny), float(limits.max)


def _at_the_ends(function: Callable[..., Any], *operands: Any) -> Any:
    """A function of numbers, of which some may be intervals."""
    values = list(map(_value, operands))
    value, widest = function(*values), max(map(_radius, operands))
    if not widest:
        return value
    if widest == math.inf or (function in _PERIODIC and widest > _WIDEST_PERIODIC):
        return _unknown(value)
    cases = product(*(_telling_points(operand, values) for operand in operands))
    results = [value.item(), *(function(*case).item() for case in cases)]
    low, high = min(results), max(results)
    if all(map(math.isnan, results)):
        return value
    if any(map(math.isnan, results)) or (low < high and value.dtype.kind != "f"):
        return _unknown(value)
    if value.dtype.kind != "f":
        return value
    # NumPy's elementary functions are not quite monotonic.
    wobble = 2 * _limits(value.dtype)[0] * (low < high)
    if wobble:
        low, high = low - wobble * abs(low), high + wobble * abs(high)
    return Interval(value, low, high) if low <= high else _unknown(value)


def _telling_points(operand: Any, neighbours: Sequence[Any]) -> list[Any]:
    """An interval's ends, and the points inside where a function may jump: zero, and a tie."""
    if not _radius(operand):
        return [_value(operand)]
    others = (float(each) for each in neighbours if each is not operand.value)
    inside = [point for point in (0.0, *others) if operand.low < point < operand.high]
    return list(map(type(operand.value), (operand.low, operand.high, *inside)))


def _summed(left: Any, right: Any, fusable: bool, value: Any = None) -> Interval:
    value = _value(left) + _value(right) if value is None else value
    a, b = _as_sum(left, fusable), _as_sum(right, fusable)
    terms, largest = max(a.terms, b.terms) + bool(a.terms and b.terms), a.largest + b.largest
    on_grid, fusable = a.on_grid and b.on_grid, fusable or a.fusable or b.fusable
    tally = _Tally("add", terms, largest, a.inherited + b.inherited, 1.0, on_grid, fusable)
    epsilon, tiny, most = _limits(value.dtype)
    if not largest + tally.inherited < most / 2:
        return _unknown(value, tally)
    is_exact = terms <= 2 or (on_grid and largest * _GRID * epsilon < 1)
    roundings = 2 * (fusable or tally.inherited > 0) if is_exact else terms
    radius = tally.inherited + roundings * epsilon * (largest + tally.inherited + tiny)
    return Interval(value, float(value) - radius, float(value) + radius, tally)


def _as_sum(number: Any, fusable: bool) -> _Tally:
    if type(number) is Interval and number.tally and number.tally.op == "add":
        return number.tally
    size, radius = abs(float(_value(number))), _radius(number)
    # An infinite term gives the same in any order, unless it is a product that overflowed.
    if math.isnan(size) or (size == math.inf and not fusable):
        size = 0.0
    on_grid = not radius and (size * _GRID).is_integer()
    return _Tally("add", int(size + radius > 0), size, radius, 1.0, on_grid)


def _fused(a: Any, b: Any, total: Any) -> Interval:
    return _summed(total, a * b, True, fma(_value(a), _value(b), _value(total)))


def _multiplied(left: Any, right: Any) -> Interval:
    value, a, b = _value(left) * _value(right), _as_product(left), _as_product(right)
    terms, inherited = a.terms + b.terms, (1 + a.inherited) * (1 + b.inherited) - 1
    tally = _Tally("multiply", terms, a.largest * b.largest, inherited, a.smallest * b.smallest)
    epsilon, tiny, most = _limits(value.dtype)
    if terms <= 2 and not (_radius(left) or _radius(right)):
        return Interval(value, float(value), float(value), tally)
    if not (2 * tiny < tally.smallest and tally.largest < most / 2 and inherited < 0.5):
        return _unknown(value, tally)
    radius = abs(float(value)) * (inherited + 2 * terms * epsilon)
    return Interval(value, float(value) - radius, float(value) + radius, tally)


def _as_product(number: Any) -> _Tally:
    if type(number) is Interval and number.tally and number.tally.op == "multiply":
        return number.tally
    size, radius = abs(float(_value(number))), _radius(number)
    if not size > 0:
        return _Tally("multiply", 1, 1.0, math.inf if radius else 0.0)
    return _Tally("multiply", int(size != 1), max(size, 1.0), radius / size, min(size, 1.0))


def accumulations(program: Program) -> dict[Store, Callable[..., Interval]]:
    """Each `T[x] += e`, `T[x] *= e` and `T[x] = fma(a, b, T[x])` on floats, and how to run it."""
    inputs = {param.tensor for param in program.params if param.mode == "in"}
    found: dict[Store, Callable[..., Interval]] = {}
    for store in postorder(program):
        match store:
            case Store(tensor, indices, OpCall("add" | "multiply" | "fma" as op, operands)):
                element, others = Load(tensor, indices), list(operands)
                if tensor.dtype.kind != "f" or element not in operands[-1 if op == "fma" else 0 :]:
                    continue
                others.remove(element)
                if any(
                    type(n) is Load and n.tensor is tensor for n in postorder(*others, *indices)
                ):
                    continue
                # A term that another statement computes may be a product, once it is inlined.
                fusable = any(
                    node.tensor not in inputs
                    if isinstance(node, Load)
                    else isinstance(node, OpCall) and node.op == "multiply"
                    for node in postorder(*others, below=_value_operands)
                )
                ways = {"add": partial(_summed, fusable=fusable), "multiply": _multiplied}
                found[store] = ways.get(op, _fused)  # type: ignore[assignment]
    return found


def _value_operands(node: Any) -> Sequence[Any]:
    return node.args if isinstance(node, OpCall) else ()


class IntervalTensor(CheckedTensor):
    """A tensor of which some elements are intervals."""

    def __init__(self, name: str, array: Any, unset: Any = None) -> None:
        super().__init__(name, array, unset)
        self.intervals: dict[tuple[int, ...], Interval] = {}

    def __getitem__(self, index: Any) -> Any:
        value = CheckedTensor.__getitem__(self, index)
        return self.intervals.get(_place(index), value) if self.intervals else value

    def __setitem__(self, index: Any, number: Any) -> None:
        CheckedTensor.__setitem__(self, index, _value(number))
        if type(number) is Interval:
            self.intervals[_place(index)] = number
        elif self.intervals:
            self.intervals.pop(_place(index), None)


def _place(index: Any) -> tuple[int, ...]:
    return index if type(index) is tuple else (index,)


def _call(name: str, inputs: Sequence[Any], outputs: Sequence[Any], /, **keywords: Any) -> None:
    """`call`, with the doubt in its results judged by shaking its inputs."""
    doubts = [each.radius for tensor in inputs for each in _intervals(tensor).values()]
    generator, shaken_results = np.random.default_rng(0), []
    for _ in range(_CALL_TRIALS if 0 < max(doubts, default=0) < math.inf else 0):
        call(name, [_shaken(tensor, generator) for tensor in inputs], outputs, **keywords)
        shaken_results.append([tensor.array.copy() for tensor in outputs])
    call(name, inputs, outputs, **keywords)
    for number, tensor in enumerate(outputs):
        array, tensor.intervals = tensor.array, {}
        if not any(doubts):
            continue
        moves = [np.max(abs(1.0 * array - each[number]), initial=0) for each in shaken_results]
        radius = 8 * float(np.max(moves)) if moves else math.inf
        if not radius:
            continue
        for place, value in np.ndenumerate(array):
            is_bounded = array.dtype.kind == "f" and radius < math.inf
            ends = (float(value) - radius, float(value) + radius) if is_bounded else None
            tensor.intervals[place] = Interval(value, *ends) if ends else _unknown(value)


def _intervals(tensor: Any) -> dict[tuple[int, ...], Interval]:
    return tensor.intervals if isinstance(tensor, IntervalTensor) else {}


def _shaken(tensor: Any, generator: np.random.Generator) -> Any:
    if not _intervals(tensor):
        return tensor
    array = tensor.array.copy()
    for place, interval in tensor.intervals.items():
        array[place] = interval.low if generator.random() < 0.5 else interval.high
    return array


ON_INTERVALS: dict[str, Any] = {
    "tensor": IntervalTensor,
    "call": _call,
    "ops": SimpleNamespace(
        **{
            name: function if isinstance(function, np.ufunc) else partial(_at_the_ends, function)
            for name, function in FUNCTIONS.items()
        }
    ),
}
"""What `PythonProgram.execute` needs to run a program whose accumulations give intervals."""
