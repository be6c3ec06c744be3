"""The seven kinds of statement, and the list that holds them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any

from loopfold.adt.expressions import Expr, Tensor, Var, as_expr, as_exprs
from loopfold.adt.interning import data
from loopfold.adt.memo import memoized
from loopfold.adt.node import Node
from loopfold.adt.vector import Vector

GPU_AXES = tuple(f"{level}.{axis}" for level in ("blockIdx", "threadIdx") for axis in "xyz")
LOOP_KINDS = ("serial", "parallel", "vector", "unrolled", *GPU_AXES)
SCOPES = ("auto", "stack", "heap", "shared")


@data
class Store(Node):
    """`tensor[indices] = value`, where the value has the tensor's type."""

    tensor: Tensor
    indices: tuple[Expr, ...]
    value: Expr

    def __post_init__(self) -> None:
        self._set("indices", as_exprs(self.indices))
        self._set("value", as_expr(self.value))

    def children(self) -> tuple[Expr, ...]:
        return (*self.indices, self.value)

    def rebuild(self, children: Sequence[Any]) -> Store:
        return Store(self.tensor, tuple(children[:-1]), children[-1])


@data
class Map(Node):
    """`for var in range(start, stop)`. Its kind is a claim about the loop, never its meaning."""

    var: Var
    start: Expr
    stop: Expr
    kind: str
    body: Vector[Stmt]

    def __init__(
        self, var: Var, start: Expr | int, stop: Expr | int, kind: str, body: Iterable[Stmt]
    ) -> None:
        self._set("var", var)
        self._set("start", as_expr(start))
        self._set("stop", as_expr(stop))
        self._set("kind", kind)
        self._set("body", Vector(body))

    def with_body(self, body: Iterable[Stmt], kind: str | None = None) -> Map:
        """The same range over other statements, and of another kind if one is given."""
        return Map(self.var, self.start, self.stop, kind or self.kind, body)

    def children(self) -> tuple[Expr, Expr, Body]:
        return self.start, self.stop, _as_body(self.body)

    def rebuild(self, children: Sequence[Any]) -> Map:
        start, stop, body = children
        return Map(self.var, start, stop, self.kind, body.statements)


@data
class If(Node):
    """`if cond: then` and `else: otherwise`."""

    cond: Expr
    then: Vector[Stmt]
    otherwise: Vector[Stmt]

    def __init__(self, cond: Expr, then: Iterable[Stmt], otherwise: Iterable[Stmt] = ()) -> None:
        self._set("cond", cond)
        self._set("then", Vector(then))
        self._set("otherwise", Vector(otherwise))

    def children(self) -> tuple[Expr, Body, Body]:
        return self.cond, _as_body(self.then), _as_body(self.otherwise)

    def rebuild(self, children: Sequence[Any]) -> If:
        cond, then, otherwise = children
        return If(cond, then.statements, otherwise.statements)


@data
class While(Node):
    """`while cond: body`. Rewrites take it that the loop ends."""

    cond: Expr
    body: Vector[Stmt]

    def __init__(self, cond: Expr, body: Iterable[Stmt]) -> None:
        self._set("cond", cond)
        self._set("body", Vector(body))

    def children(self) -> tuple[Expr, Body]:
        return self.cond, _as_body(self.body)

    def rebuild(self, children: Sequence[Any]) -> While:
        cond, body = children
        return While(cond, body.statements)


@data
class Alloc(Node):
    """A fresh, uninitialised tensor that lives to the end of this statement list.

    `scope` names the memory that holds it, and "auto" leaves the choice to lowering.
    """

    tensor: Tensor
    scope: str = "auto"


@data
class Call(Node):
    """A NumPy function, such as "linalg.solve", that reads and writes whole tensors."""

    function: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    attrs: tuple[tuple[str, Hashable], ...] = ()
    """Keyword arguments, as pairs of a name and a Python literal."""

    def __post_init__(self) -> None:
        self._set("inputs", tuple(self.inputs))
        self._set("outputs", tuple(self.outputs))
        self._set("attrs", tuple(sorted(dict(self.attrs).items())))


@data
class Barrier(Node):
    """Where the threads of a GPU block wait for each other. Read sequentially, it does nothing."""


Stmt = Store | Map | If | While | Alloc | Call | Barrier
"""Any statement."""


@data
class Body(Node):
    """A statement list as a tree node: how a statement or a Program shows its lists to a fold.

    A Body among the statements is spliced in, so a fold can replace one statement by any number.
    """

    statements: Vector[Stmt]

    def __init__(self, statements: Iterable[Stmt | Body] = ()) -> None:
        groups = [s.statements if isinstance(s, Body) else (s,) for s in statements]
        self._set("statements", Vector(chain.from_iterable(groups)))

    def children(self) -> tuple[Stmt, ...]:
        return tuple(self.statements)

    def rebuild(self, children: Sequence[Any]) -> Body:
        return Body(children)


@memoized
def _as_body(statements: Vector[Stmt]) -> Body:
    """Every walk asks for it, and nothing else would keep it alive."""
    return Body(statements)
