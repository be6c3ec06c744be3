"""Names and types: what an expression mentions, and how to replace it."""

from collections.abc import Callable, Container, Mapping
from itertools import count
from typing import Any, TypeVar

from loopfold.adt import Alloc, Body, DType, Expr, Load, Map, Program, Tree, Var, fold, postorder
from loopfold.adt.expressions import Tensor, as_expr
from loopfold.adt.memo import memoized
from loopfold.adt.printer import is_usable_name, names_in
from loopfold.adt.statements import Call, Store
from loopfold.adt.tree import transform, with_children

T = TypeVar("T", bound=Tree)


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


def substitute(node: T, replacements: Mapping[Any, Expr | int]) -> T:
    """Replace expressions, all at once. A key is an expression, or the name of a variable.

    A loop keeps its own variable, and is renamed where that would capture one of a replacement's.

    >>> from loopfold.adt import OpCall
    >>> print(substitute(OpCall("subtract", (Var("i"), Var("j"))), {"i": Var("j"), "j": 1}))
    j - 1
    """
    table = {(Var(k) if isinstance(k, str) else k): as_expr(v) for k, v in replacements.items()}
    mentioned = frozenset().union(*map(free_variables, [*table, *table.values()]))

    def below(part: Tree) -> tuple[Any, ...]:
        clashes = isinstance(part, Map) and part.var in mentioned
        return () if clashes or part in table else part.children()

    def combine(part: Any, children: list[Any]) -> Any:
        if part in table:
            return table[part]
        if isinstance(part, Map) and part.var in mentioned:
            return _substitute_in_loop(part, table)
        if isinstance(part, Body):
            return _resize_temporaries(with_children(part, children), table)
        return with_children(part, children)

    replaced: T = fold(node, combine, below=below) if table else node
    return replaced


def _resize_temporaries(body: Body, table: Mapping[Expr, Expr]) -> Body:
    for old in [s.tensor for s in body.statements if isinstance(s, Alloc)]:
        new = Tensor(old.name, old.dtype, tuple(substitute(size, table) for size in old.shape))
        body = body if new is old else replace_tensor(body, old, new)
    return body


def _substitute_in_loop(loop: Map, table: Mapping[Expr, Expr]) -> Map:
    start, stop, body = loop.children()
    inside = {old: new for old, new in table.items() if loop.var not in free_variables(old)}
    parts = {*postorder(body), *free_variables(body)}
    inside = {old: new for old, new in inside.items() if old in parts}
    incoming = frozenset().union(*map(free_variables, inside.values()))
    var = loop.var
    if var in incoming:
        taken = {v.name for v in incoming} | {p.name for p in parts if isinstance(p, Var)}
        taken |= {p.var.name for p in parts if isinstance(p, Map)}
        taken |= {p.tensor.name for p in parts if isinstance(p, Load | Store | Alloc)}
        var = inside[loop.var] = Var(fresh_name(var.name, taken))
    start, stop = substitute(start, table), substitute(stop, table)
    return Map(var, start, stop, loop.kind, substitute(body, inside).statements)


def replace_tensor(
    node: T,
    old: Tensor,
    new: Tensor,
    reindex: Callable[[tuple[Expr, ...]], tuple[Expr, ...]] = tuple,
) -> T:
    """Point every use of `old` at `new`, passing each access's indices through `reindex`."""

    def redirect(part: Tree) -> Tree | None:
        match part:
            case Load(tensor, indices) if tensor is old:
                return Load(new, reindex(indices))
            case Store(tensor, indices, value) if tensor is old:
                return Store(new, reindex(indices), value)
            case Alloc(tensor, scope) if tensor is old:
                return Alloc(new, scope)
            case Call(function, inputs, outputs, attrs):
                ins, outs = (tuple(new if t is old else t for t in ts) for ts in (inputs, outputs))
                return Call(function, ins, outs, attrs)
        return None

    return transform(node, redirect)
