"""Names and types: what an expression mentions, and names that are free."""

from collections.abc import Container
from itertools import count
from typing import assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Call,
    DType,
    Expr,
    If,
    Load,
    Map,
    Program,
    Stmt,
    Store,
    Tensor,
    Tree,
    Var,
    fold,
    postorder,
)
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import bodies_of
from loopfold.adt.printer import is_usable_name, names_in


def type_of(expression: Expr) -> DType:
    """The type of an expression's value."""
    return expression.dtype


@memoized
def free_variables(node: Tree) -> frozenset[Var]:
    """The loop variables and sizes that a node uses and does not itself bind."""

    def combine(part: Tree, inner: list[frozenset[Var]]) -> frozenset[Var]:
        match part:
            case Var():
                return frozenset([part])
            case Map(var):
                return inner[0] | inner[1] | (inner[2] - {var})
            case Alloc(tensor):
                inner = [free_variables(size) for size in (*tensor.shape, *(tensor.strides or ()))]
        return frozenset().union(*inner)

    return fold(node, combine)


@memoized
def loads_in(node: Tree) -> tuple[Load, ...]:
    """Each distinct Load in a node, one inside an index before the Load that it indexes."""
    return tuple(part for part in postorder(node) if isinstance(part, Load))


@memoized
def defined_in(statement: Stmt) -> tuple[Tensor | Var, ...]:
    """The temporaries and loop variables that a statement defines, once for each definition."""
    inner = (named for body in bodies_of(statement) for s in body for named in defined_in(s))
    match statement:
        case Alloc(tensor):
            return (tensor,)
        case Map(var):
            return (var, *inner)
        case Store() | If() | Call() | Barrier():
            return tuple(inner)
    assert_never(statement)


def sizes_of(program: Program) -> tuple[Var, ...]:
    """The symbols in the parameters' shapes and strides, in order of first appearance."""
    tensors = [param.tensor for param in program.params]
    parts = postorder(*(size for t in tensors for size in (*t.shape, *(t.strides or ()))))
    return tuple(part for part in parts if isinstance(part, Var))


def fresh_name(hint: str, taken: Program | Container[str]) -> str:
    """`hint`, or the first of `hint_1`, `hint_2`, ... that is free.

    >>> fresh_name("i", {"i", "i_1"})
    'i_2'
    """
    used = names_in(taken) if isinstance(taken, Program) else taken
    stem = hint if is_usable_name(f"{hint}_1") else "t"
    candidates = (f"{stem}_{number}" if number else stem for number in count())
    return next(name for name in candidates if name not in used and is_usable_name(name))
