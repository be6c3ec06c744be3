"""A program as the tree of its nodes."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from numbers import Number
from typing import Any

from returns.result import Result

from loopfold.adt import (
    Alloc,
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
    Tree,
    Var,
    While,
    postorder,
)
from loopfold.adt.refusal import accepted
from loopfold.adt.tree import is_tree
from loopfold.display.listings import Line, coloured, listing
from loopfold.display.picture import BLUE, GREY, ORANGE, PURPLE, Picture

_MOST_LINES = 400


def tree(root: Tree | Result[Tree, Any]) -> Picture:
    """The nodes of a program, of a part of one or of any other tree, each above its children.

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
    given = accepted(root) if isinstance(root, Result) else root
    if not is_tree(given):
        raise TypeError(f"expected a Program or another tree, not {type(given).__name__}")
    lines = list(islice(_lines(given), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[-1] = coloured((GREY, f"... cut short at {_MOST_LINES} lines"))
    return listing(lines)


def _lines(root: Any) -> Iterator[Line]:
    children = [child for node in postorder(root) for child in node.children()]
    parents = Counter(map(id, children))  # A tree that is written by hand may have no hash.
    numbers: dict[int, int] = {}
    pending = [(root, "", "", "")]
    while pending:
        node, role, lead, indent = pending.pop()
        again = (key := id(node)) in numbers
        if parents[key] > 1 and node.children() and not isinstance(node, Stmt):
            numbers.setdefault(key, len(numbers) + 1)
        yield coloured(
            (GREY, lead + (role and f"{role}: ")),
            (BLUE if isinstance(node, Expr) else PURPLE, type(node).__name__),
            ("", f" {_detail(node)}".rstrip()),
            (ORANGE, f" #{numbers[key]}{' again' * again}" if key in numbers else ""),
        )
        for place, (role, child) in enumerate(reversed([] if again else _parts(node))):
            branch, below = ("├─ ", "│  ") if place else ("└─ ", "   ")
            pending.append((child, role, indent + branch, indent + below))


def _detail(node: Tree) -> str:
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
    names = getattr(node, "__match_args__", None) or getattr(node, "__dict__", ())
    fields = (getattr(node, name) for name in names)
    return ", ".join(str(field) for field in fields if isinstance(field, Number | str))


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
        case While(cond, body):
            return [("cond", cond), *(("", statement) for statement in body)]
        case Store(_, indices, value):
            return [*(("index", index) for index in indices), ("value", value)]
    return [("", child) for child in node.children()]
