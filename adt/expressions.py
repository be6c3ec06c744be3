"""Tensors and the four kinds of expression."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loopfold.adt.dtypes import DType
from loopfold.adt.node import Node
from loopfold.adt.operators import CASTS, OPERATORS, Number


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Const(Node):
    """A number of one type. Two are equal when their types and bits are."""

    value: Number
    dtype: DType = DType.I64

    def __post_init__(self) -> None:
        self._set("dtype", DType(self.dtype))
        with np.errstate(over="ignore"):
            value = self.dtype.numpy.type(self.value).item()
        if self.dtype.kind in "iu" and value != self.value:
            raise ValueError(f"{self.value!r} is not a value of type {self.dtype}")
        # NaN payloads are unspecified, and the text form has no way to write one.
        self._set("value", value if value == value else math.copysign(math.nan, value))

    def _identity(self) -> tuple[Hashable, ...]:
        if isinstance(self.value, float):
            return self.value.hex(), math.copysign(1.0, self.value), self.dtype
        return (self.value,) if self.dtype is DType.I64 else (self.value, self.dtype)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Var(Node):
    """A loop variable or a symbolic size."""

    name: str

    @property
    def dtype(self) -> DType:
        """Always i64."""
        return DType.I64


@dataclass(frozen=True, slots=True, eq=False, repr=False)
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


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Load(Node):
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


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class OpCall(Node):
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
