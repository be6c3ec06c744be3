"""Tensors and the four kinds of expression."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from loopfold.adt.dtypes import DType, from_numpy
from loopfold.adt.interning import data
from loopfold.adt.node import Node
from loopfold.adt.operators import CASTS, OPERATORS


def _infix(ufunc: np.ufunc) -> tuple[Callable[[Any, Any], Expr], Callable[[Any, Any], Expr]]:
    return (lambda a, b: _operation(ufunc, a, b)), (lambda a, b: _operation(ufunc, b, a))


class Arithmetic(Node):
    """Python's operators on expressions, which choose their types as NumPy does."""

    __add__, __radd__ = _infix(np.add)
    __sub__, __rsub__ = _infix(np.subtract)
    __mul__, __rmul__ = _infix(np.multiply)
    __truediv__, __rtruediv__ = _infix(np.divide)
    __floordiv__, __rfloordiv__ = _infix(np.floor_divide)
    __mod__, __rmod__ = _infix(np.remainder)
    __array_ufunc__ = None  # So that a NumPy scalar on the left keeps its type.

    def __neg__(self) -> Expr:
        return _operation(np.negative, self)


@data
class Const(Arithmetic):
    """A number of one type. Two are equal when their types and bits are."""

    value: Any
    """A bool, an int, a float or a complex, as its type has it."""
    dtype: DType = DType.I64

    def __post_init__(self) -> None:
        self._set("dtype", DType(self.dtype))
        with np.errstate(over="ignore"):
            value = self.dtype.numpy.type(self.value).item()
        if self.dtype.kind in "iu" and value != self.value:
            raise ValueError(f"{self.value!r} is not a value of type {self.dtype}")
        # NaN payloads are unspecified, and the text form has no way to write one.
        if isinstance(value, complex):
            value = complex(
                *(part if part == part else math.nan for part in (value.real, value.imag))
            )
        elif value != value:
            value = math.copysign(math.nan, value)
        self._set("value", value)


@data
class Var(Arithmetic):
    """A loop variable or a symbolic size."""

    name: str

    @property
    def dtype(self) -> DType:
        """Always i64."""
        return DType.I64


@data
class Tensor(Node):
    """A named array. `strides` count elements, and None means row-major."""

    name: str
    dtype: DType
    shape: tuple[Expr, ...] = ()
    strides: tuple[Expr, ...] | None = None

    def __post_init__(self) -> None:
        self._set("dtype", DType(self.dtype))
        self._set("shape", as_exprs(self.shape))
        if self.strides is not None:
            self._set("strides", as_exprs(self.strides) or None)

    def __getitem__(self, indices: Expr | int | tuple[Expr | int, ...]) -> Load:
        """The Load of an element. A negative number counts from the end."""
        given = indices if isinstance(indices, tuple) else (indices,)
        if len(given) != len(self.shape):
            raise IndexError(f"{self} takes {len(self.shape)} indices, not {len(given)}")
        return Load(self, tuple(map(_position, given, self.shape)))

    __iter__ = None  # Python would otherwise iterate by indexing, without end.


@data
class Load(Arithmetic):
    """One element of a tensor."""

    tensor: Tensor
    indices: tuple[Expr, ...] = ()

    def __post_init__(self) -> None:
        self._set("indices", as_exprs(self.indices))

    @property
    def dtype(self) -> DType:
        """The tensor's type."""
        return self.tensor.dtype

    def children(self) -> tuple[Expr, ...]:
        return self.indices

    def rebuild(self, children: Sequence[Any]) -> Load:
        return Load(self.tensor, tuple(children))


@data
class OpCall(Arithmetic):
    """A row of the operator table, applied to operands."""

    op: str
    args: tuple[Expr, ...]
    dtype: DType = field(init=False)

    def __post_init__(self) -> None:
        self._set("op", str(self.op))
        self._set("args", as_exprs(self.args))
        operator = OPERATORS.get(self.op)
        if operator is None:
            raise ValueError(f"there is no operator named {self.op!r}")
        if len(self.args) != operator.arity:
            raise ValueError(f"{self.op} takes {operator.arity} operands, not {len(self.args)}")
        # Operands of the wrong types still make a node, so that `verify` can point at it.
        ill_typed = DType(self.op) if self.op in CASTS else self.args[-1].dtype
        self._set("dtype", operator.signatures.get(tuple(a.dtype for a in self.args), ill_typed))

    def children(self) -> tuple[Expr, ...]:
        return self.args

    def rebuild(self, children: Sequence[Any]) -> OpCall:
        return OpCall(self.op, tuple(children))


Expr = Const | Var | Load | OpCall
"""Any expression. Each has a `dtype`."""


def as_expr(value: Expr | int) -> Expr:
    """An expression as it is, and a Python integer as an i64 constant."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return Const(int(value))
    raise TypeError(f'expected an expression or an integer, such as Var("N") or 4, not {value!r}')


def as_exprs(values: Sequence[Expr | int]) -> tuple[Expr, ...]:
    """`as_expr` of each."""
    return tuple(map(as_expr, values))


def cast(value: Expr, dtype: DType) -> Expr:
    """`value` converted to `dtype`, which is `value` itself where it has that type."""
    return value if value.dtype == dtype else OpCall(dtype, (value,))


def _position(given: Expr | int, size: Expr) -> Expr:
    index = as_expr(given)
    if index.dtype.kind not in "iu":
        raise TypeError(f"an index must be an integer, not the {index.dtype} `{index}`")
    if not isinstance(given, Expr) and given < 0:
        if isinstance(size, Const) and size.value < -int(given):
            raise IndexError(f"index {given} is out of bounds for size {size}")
        return Const(size.value + int(given)) if isinstance(size, Const) else size - -int(given)
    return cast(index, DType.I64)


def _operation(ufunc: np.ufunc, *operands: Any) -> Expr:
    if not all(
        isinstance(x, Expr | int | float | complex | np.number | np.bool_) for x in operands
    ):
        return NotImplemented  # type: ignore[no-any-return]
    *wanted, _ = ufunc.resolve_dtypes((*map(_numpy_type, operands), None))
    dtype = from_numpy(wanted[0])
    if dtype is None:
        raise TypeError(f"NumPy would compute this in {wanted[0]}, which loopfold does not have")
    args = (cast(x, dtype) if isinstance(x, Expr) else Const(x, dtype) for x in operands)
    return OpCall(ufunc.__name__, tuple(args))


def _numpy_type(operand: Any) -> Any:
    """A dtype, or Python's own type for a literal, which takes the type of its neighbour."""
    if isinstance(operand, Expr):
        return operand.dtype.numpy
    if isinstance(operand, np.generic | bool):
        return np.dtype(type(operand))
    return next(kind for kind in (int, float, complex) if isinstance(operand, kind))
