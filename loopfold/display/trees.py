"""A program as the tree of its nodes."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, assert_never

from returns.result import Result

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Stmt,
    Store,
    Var,
    postorder,
)
from loopfold.adt.refusal import accepted
from loopfold.display.arguments import ProgramOrResult
from loopfold.display.listings import Line, coloured, listing
from loopfold.display.picture import BLUE, GREY, ORANGE, PURPLE, Picture

_MOST_LINES = 400


def tree(root: ProgramOrResult | Stmt | Expr) -> Picture:
    """The nodes of a program, or of a part of one, each above its children.

    An expression with several parents is numbered and drawn once. The picture stops at 400 lines.

    >>> from loopfold.adt import OpCall, Var
    >>> x = OpCall("add", (Var("i"), 1))
    >>> print(tree(OpCall("multiply", (x, x))))
    OpCall multiply: i64
    ├─ OpCall add: i64 #1
    │  ├─ Var i
    │  └─ Const 1: i64
    └─ OpCall add: i64 #1 again
    """
    lines = list(
        islice(_lines(accepted(root) if isinstance(root, Result) else root), _MOST_LINES + 1)
    )
    if len(lines) > _MOST_LINES:
        lines[-1] = coloured((GREY, f"... cut short at {_MOST_LINES} lines"))
    return listing(lines)


def _lines(root: Any) -> Iterator[Line]:
    if not isinstance(root, Program | Body | Stmt | Expr):
        raise TypeError(f"expected a Program or a node of one, not {type(root).__name__}")
    parents = Counter(child for node in postorder(root) for child in node.children())
    numbers: dict[Expr, int] = {}
    pending = [(root, "", "", "")]
    while pending:
        node, role, lead, indent = pending.pop()
        again = node in numbers
        if isinstance(node, Load | OpCall) and node.children() and parents[node] > 1:
            numbers.setdefault(node, len(numbers) + 1)
        yield coloured(
            (GREY, lead + (role and f"{role}: ")),
            (BLUE if isinstance(node, Expr) else PURPLE, type(node).__name__),
            ("", f" {_detail(node)}".rstrip()),
            (ORANGE, f" #{numbers[node]}{' again' * again}" if node in numbers else ""),
        )
        for place, (role, child) in enumerate(reversed([] if again else _parts(node))):
            branch, below = ("├─ ", "│  ") if place else ("└─ ", "   ")
            pending.append((child, role, indent + branch, indent + below))


def _detail(node: Program | Body | Stmt | Expr) -> str:
    match node:
        case Program(name) | Var(name) | Call(name):
            return name
        case Const(value, dtype):
            return f"{dtype.numpy.type(value)!s}: {dtype}"
        case OpCall(op):
            return f"{op}: {node.dtype}"
        case Load(tensor):
            return f"{tensor.name}: {tensor.dtype}"
        case Store(tensor):
            return tensor.name
        case Alloc(tensor):
            return str(tensor)
        case Map(var, _, _, kind):
            return f"{var.name}, {kind}"
        case If() | Barrier() | Body():
            return ""
    assert_never(node)


def _parts(node: Any) -> list[tuple[str, Any]]:
    """The children, with statement lists opened, and what each is to its parent."""
    match node:
        case Program():
            return [("", statement) for statement in node.body]
        case Map(_, start, stop, _, body):
            return [("start", start), ("stop", stop), *(("", statement) for statement in body)]
        case If(cond, then, otherwise):
            branches = (("then", then), ("otherwise", otherwise))
            return [("cond", cond), *((role, s) for role, branch in branches for s in branch)]
        case Store(_, indices, value):
            return [*(("index", index) for index in indices), ("value", value)]
    return [("", child) for child in node.children()]
