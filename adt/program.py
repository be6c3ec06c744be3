"""A whole program, and the record of the steps that made it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any, Literal

from loopfold.adt.expressions import Expr, Tensor, Var
from loopfold.adt.node import text_form
from loopfold.adt.statements import Body, Stmt
from loopfold.adt.vector import Vector


@dataclass(frozen=True, slots=True)
class Param:
    """A tensor that the caller supplies: read-only, `Out` or `InOut`."""

    tensor: Tensor
    mode: Literal["in", "out", "inout"] = "in"


@dataclass(frozen=True, slots=True)
class Step:
    """One applied rewrite, as data."""

    name: str
    args: tuple[Hashable, ...] = ()
    """An argument that is itself a rewrite is a Step."""
    proved: bool = field(default=True, kw_only=True)
    """False for a user's rule, which is checked to be well-formed and no more."""
    tactic: str | None = field(default=None, kw_only=True)
    """The tactic of the automatic schedule that chose the step, if one did."""
    fingerprints: tuple[str, ...] = field(default=(), kw_only=True, compare=False, repr=False)
    """For each rule that the step names, in order, what tells it from others of that name."""

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(_as_argument, self.args))})"


def _as_argument(value: object) -> str:
    if not isinstance(value, Step):
        return repr(value)
    return str(value) if value.args or value.proved else value.name


@dataclass(frozen=True, slots=True, repr=False)
class Program:
    """A function over tensors. `str` gives its text form, which is Python.

    `assumes` holds affine facts about the sizes, checked at each call. `integers` are symbols
    that the caller gives by name: they go wherever a size may, and may be negative. `history` takes
    no part in equality.
    """

    name: str
    params: tuple[Param, ...]
    body: Vector[Stmt]
    assumes: tuple[Expr, ...] = ()
    integers: tuple[Var, ...] = field(default=(), kw_only=True)
    history: tuple[Step, ...] = field(default=(), compare=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", tuple(self.params))
        object.__setattr__(self, "body", Vector(self.body))
        object.__setattr__(self, "assumes", tuple(self.assumes))
        object.__setattr__(self, "integers", tuple(self.integers))

    def with_body(self, body: Iterable[Stmt]) -> Program:
        """The same signature and history over other statements."""
        return replace(self, body=Vector(body))

    def children(self) -> tuple[Body]:
        return (Body(self.body),)

    def rebuild(self, children: Sequence[Any]) -> Program:
        return self.with_body(children[0].statements)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        """Run in place, as its text would. A program or a jitted function inlines the call."""
        run_in_place(self, arguments, keywords)

    def __str__(self) -> str:
        return text_form(self)

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        # As one Body, what the statements share is written once.
        body = Body(self.body)
        return _unpickle, (self.name, self.params, body, self.assumes, self.history, self.integers)


@singledispatch
def run_in_place(program: object, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """What calling a program does. The backends, which import this module, supply it."""
    raise TypeError(f"{type(program).__name__} cannot be run")


def _unpickle(
    name: str,
    params: tuple[Param, ...],
    body: Body,
    assumes: tuple[Expr, ...],
    history: tuple[Step, ...],
    integers: tuple[Var, ...] = (),
) -> Program:
    return Program(name, params, body.statements, assumes, integers=integers, history=history)
