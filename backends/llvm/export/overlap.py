"""Conditions on addresses under which no write changes another element.

They err on the safe side, and accept the slices of one array that do not meet along some axis.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from loopfold.adt import Const, Expr, OpCall, Param, Var, index
from loopfold.adt.index import chained


class _Axis(NamedTuple):
    stride: Expr
    """In bytes."""
    last: Expr
    """The highest index."""

    @property
    def step(self) -> Expr:
        return OpCall("absolute", (self.stride,))


def address(param: Param) -> Var:
    """What stands for the address of a parameter's first element."""
    return Var(f"&{param.tensor.name}")


def overlap_conditions(arrays: Sequence[Param]) -> Iterator[Expr]:
    """That a written array meets neither itself nor another."""
    for array in arrays:
        if array.mode != "in" and array.tensor.strides:
            yield _any(*_emptiness(array), index.all_of(_steps_clear(_axes(array))))
    for pair in combinations(arrays, 2):
        if any(array.mode != "in" for array in pair):
            steps = (axis.step for x in pair if x.tensor.strides for axis in _axes(x))
            interleaved = (_take_turns(*pair, index.maximum(step, 1)) for step in steps)
            yield _any(*_emptiness(*pair), _lie_apart(*pair), *interleaved)


def _steps_clear(axes: Sequence[_Axis]) -> Iterator[Expr]:
    """That each axis steps over all that the finer ones cover."""
    for place, axis in enumerate(axes):
        others = (*axes[:place], *axes[place + 1 :])
        finer = (_if(_at_most(x.step, axis.step), x.step * x.last) for x in others)
        yield _any(_at_most(axis.last, 0), OpCall("less", (index.add(*finer), axis.step)))


def _lie_apart(a: Param, b: Param) -> Expr:
    (a_start, a_length), (b_start, b_length) = _span(a, _axes(a)), _span(b, _axes(b))
    return _any(_at_most(a_start + a_length, b_start), _at_most(b_start + b_length, a_start))


def _take_turns(a: Param, b: Param, period: Expr) -> Expr:
    """Whether they lie apart modulo a period, as two blocks of columns do within each row."""

    def span(array: Param) -> tuple[Expr, Expr]:
        moving = (x._replace(last=_if(_at_most(1, x.step % period), x.last)) for x in _axes(array))
        return _span(array, list(moving))

    (a_start, a_length), (b_start, b_length) = span(a), span(b)
    distance = (b_start - a_start) % period
    return index.all_of([_at_most(a_length, distance), _at_most(distance + b_length, period)])


def _span(array: Param, axes: Sequence[_Axis]) -> tuple[Expr, Expr]:
    """The lowest address that these axes reach, and the bytes from there to the end."""
    start = index.add(address(array), *(index.minimum(x.stride, 0) * x.last for x in axes))
    return start, index.add(array.tensor.dtype.itemsize, *(x.step * x.last for x in axes))


def _axes(array: Param) -> list[_Axis]:
    tensor = array.tensor
    shape = tensor.shape if tensor.strides else (index.product(tensor.shape),)
    return [
        _Axis(index.multiply(stride, tensor.dtype.itemsize), index.subtract(extent, 1))
        for stride, extent in zip(tensor.strides or (index.ONE,), shape, strict=True)
    ]


def _emptiness(*arrays: Param) -> Iterator[Expr]:
    return (_at_most(extent, 0) for array in arrays for extent in array.tensor.shape)


def _at_most(a: Expr | int, b: Expr | int) -> Expr:
    return OpCall("less_equal", (index.add(a), index.add(b)))


def _if(condition: Expr, number: Expr) -> Expr:
    return OpCall("where", (condition, number, Const(0)))


def _any(*conditions: Expr) -> Expr:
    return chained("or", conditions)
