"""What a trace read from outside itself, as data, so that each later call can read it again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from loopfold.adt import Expr


@dataclass(eq=False, slots=True)
class Reading:
    """One value, how to reach it, and what the trace took it to be.

    An "input" is the call's `function`, `args` or `kwargs`, and a "fixed" one is `key` itself. The
    others are reached from `parent`: an "attribute", an "item", an "entry" of a dictionary, or the
    "contents" of a cell. Any of these but an item may not be there, and then reads as ABSENT.
    The `key` of a "computed" one is a function and its operands: expressions, or plain numbers.
    That of an "applied" one is a function of the parent.
    """

    how: Literal["input", "fixed", "attribute", "item", "entry", "contents", "computed", "applied"]
    key: Any
    parent: Reading | None = None
    label: str = ""
    """What the user's code calls it."""
    expected: list[Expectation] = field(default_factory=list)


ABSENT = object()


@dataclass(frozen=True, slots=True)
class Is:
    """This very object, or the one that another Reading gives."""

    value: Any


@dataclass(frozen=True, slots=True)
class Equals:
    """The same immutable value, as `sameness` judges."""

    value: Any


@dataclass(frozen=True, slots=True)
class HasType:
    """An instance of exactly this class."""

    type: type


@dataclass(frozen=True, slots=True)
class HasLength:
    """A sequence of this many items."""

    length: int


@dataclass(frozen=True, slots=True)
class HasKeys:
    """A dictionary with these keys, in this order."""

    keys: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class HasLayout:
    """An aligned ndarray. Its strides count elements, and None means row-major."""

    dtype: Any
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...] | None
    kind: type
    """NumPy's array class, or CuPy's."""


@dataclass(frozen=True, slots=True)
class StandsFor:
    """The value of a symbol, which for an integer is no larger than a size can be."""

    symbol: Expr


@dataclass(frozen=True, slots=True)
class Distinct:
    """No two of these Readings give the same object."""

    readings: tuple[Reading, ...]


@dataclass(frozen=True, slots=True)
class Passes:
    """A value that passes this test, which has no effects and raises nothing."""

    test: Callable[[Any], bool]


Expectation = (
    Is | Distinct | Equals | HasType | HasLength | HasKeys | HasLayout | StandsFor | Passes
)
