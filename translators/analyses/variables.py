"""Variables and tensors: which a tree mentions, which names are free, and replacing them."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    DType,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Stmt,
    Store,
    Tensor,
    Tree,
    Var,
    While,
    fold,
    index,
    postorder,
    transform,
)
from loopfold.adt.expressions import as_expr
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import bodies_of
from loopfold.adt.printer import is_usable_name, names_in
from loopfold.adt.tree import with_children

T = TypeVar("T", bound=Tree)
Indices = tuple[Expr, ...]
Table = Mapping[Any, Expr | Tensor]
"""What takes the place of each of some expressions and tensors."""


def type_of(expression: Expr) -> DType:
    """The type of an expression's value."""
    return expression.dtype


@memoized
def free_variables(node: Tree) -> frozenset[Var]:
    """The loop variables and sizes that a node uses and does not itself bind."""
    if isinstance(node, Expr):
        return frozenset(part for part in postorder(node) if isinstance(part, Var))
    match node:
        case Map(var, start, stop, _, body):
            return _free_in([start, stop]) | (_free_in(body) - {var})
        case Alloc(tensor):
            return _free_in([*tensor.shape, *(tensor.strides or ())])
    return _free_in(node.children())


def _free_in(nodes: Iterable[Tree]) -> frozenset[Var]:
    return frozenset().union(*map(free_variables, nodes))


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
        case Store() | If() | While() | Call() | Barrier():
            return tuple(inner)
    assert_never(statement)


def sizes_of(program: Program) -> tuple[Var, ...]:
    """The symbols in the parameters' shapes and strides as they appear, then the integers."""
    tensors = [param.tensor for param in program.params]
    parts = postorder(*(size for t in tensors for size in (*t.shape, *(t.strides or ()))))
    return tuple(dict.fromkeys([*(p for p in parts if isinstance(p, Var)), *program.integers]))


def fresh_name(hint: str, taken: Program | Container[str]) -> str:
    """`hint`, or the first of `hint_1`, `hint_2`, ... that is free.

    >>> fresh_name("i", {"i", "i_1"})
    'i_2'
    """
    used = names_in(taken) if isinstance(taken, Program) else taken
    stem = hint if is_usable_name(f"{hint}_1") else "t"
    candidates = (f"{stem}_{number}" if number else stem for number in count())
    return next(name for name in candidates if name not in used and is_usable_name(name))


def replaced(root: T, table: Table, finish: Callable[[Any, Any], Any] | None = None) -> T:
    """Replace expressions and tensors all at once, where they are declared and in shapes too.

    No name hides another in a verified program, so a loop's own variable is renamed like any other.
    `finish(old, new)` has the last word on each node that has changed.
    """
    if not table:
        return root
    named: dict[Any, Any] = dict(table)
    for old in () if isinstance(root, Expr) else _declared_in(root):
        shape = tuple(_collected(size, replaced(size, table)) for size in old.shape)
        named[old] = replace(named.get(old, old), shape=shape)

    def combine(node: Any, children: list[Any]) -> Any:
        if node in table:
            return table[node]
        new = _renamed(with_children(node, children), named)
        return finish(node, new) if finish and new is not node else new

    result: T = fold(root, combine, below=lambda node: () if node in table else node.children())
    return result


def _declared_in(root: Tree) -> list[Tensor]:
    parts = postorder(root, below=lambda part: () if isinstance(part, Expr) else part.children())
    return [part.tensor for part in parts if isinstance(part, Alloc)]


def _renamed(node: Expr | Stmt | Body | Program, table: Mapping[Any, Any]) -> Tree:
    """A node with new values for what it names, which is not among its children."""
    match node:
        case OpCall() | Var() | Const() | If() | While() | Barrier() | Body() | Program():
            return node
        case Load(tensor) | Store(tensor) | Alloc(tensor):
            return replace(node, tensor=table[tensor]) if tensor in table else node
        case Map(var):
            return replace(node, var=table[var]) if var in table else node
        case Call(function, inputs, outputs, attrs):
            ins, outs = (tuple(table.get(t, t) for t in group) for group in (inputs, outputs))
            return Call(function, ins, outs, attrs)
    assert_never(node)


def respell(statements: Iterable[Stmt], table: Table) -> list[Stmt]:
    """A statement list `replaced`, with like terms collected in the indices and bounds."""

    def collect(old: Tree, new: Tree) -> Tree:
        if not isinstance(old, Load | Store | Map):
            return new
        was = (old.start, old.stop) if isinstance(old, Map) else old.indices
        now = new.children()
        return with_children(new, [*map(_collected, was, now), *now[len(was) :]])

    return list(replaced(Body(statements), table, collect).statements)


def _collected(old: Expr, new: Expr) -> Expr:
    return new if new is old or loads_in(new) else index.add(new)


def replaced_and_tidied(root: T, table: Table) -> T:
    """`replaced`, where all the index arithmetic that changes reads as if it was written so."""
    # Arithmetic on loaded values stays as it is: its shape may be that of a reduction.
    from_memory: set[Tree] = set()
    for node in postorder(root):
        if isinstance(node, Load) or not from_memory.isdisjoint(node.children()):
            from_memory.add(node)

    def tidy(old: Tree, new: Any) -> Any:
        return index.tidy(new) if isinstance(old, OpCall) and old not in from_memory else new

    return replaced(root, table, tidy)


def replace_tensor(
    root: T, old: Tensor, new: Tensor, reindex: Callable[[Indices], Indices] = tuple
) -> T:
    """Point every use of `old` at `new`, passing each access's indices through `reindex`."""

    def redirect(node: Any) -> Tree:
        if isinstance(node, Load | Store) and node.tensor is old:
            node = replace(node, indices=reindex(node.indices))
        return _renamed(node, {old: new})

    return transform(root, redirect)


def substitute(node: T, replacements: Mapping[Any, Expr | int]) -> T:
    """Replace expressions, all at once. A key is an expression, or the name of a variable.

    A loop keeps its own variable, and is renamed where that would capture one of a replacement's.

    >>> print(substitute(Var("i") - Var("j"), {"i": Var("j"), "j": 1}))
    j - 1
    """
    table = {(Var(k) if isinstance(k, str) else k): as_expr(v) for k, v in replacements.items()}
    if isinstance(node, Expr):
        return replaced(node, table)
    mentioned = _free_in([*table, *table.values()])
    parts = list(postorder(node))
    bound = {part.var for part in parts if isinstance(part, Map)}
    if bound.isdisjoint(mentioned):
        return replaced(node, table)
    # Those loops step aside, and afterwards take their names back where they can.
    taken = {var.name for var in bound | mentioned | free_variables(node)}
    taken |= {part.tensor.name for part in parts if isinstance(part, Load | Store | Alloc)}
    aside = {var: Var(fresh_name(var.name, taken)) for var in bound & mentioned}
    back = {new: old for old, new in aside.items()}
    return _loops_renamed(replaced(_loops_renamed(node, aside), table), back)


def _loops_renamed(root: T, names: Mapping[Var, Var]) -> T:
    """Give loops other variables, unless their bodies already use those."""

    def rename(node: Tree) -> Map | None:
        match node:
            case Map(var, start, stop, kind, body) if var in names:
                if names[var] not in free_variables(inner := Body(body)):
                    inner = replaced(inner, {var: names[var]})
                    return Map(names[var], start, stop, kind, inner.statements)
        return None

    return transform(root, rename)
