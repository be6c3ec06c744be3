"""Walking and rebuilding statements without entering their expressions."""

from collections.abc import Callable, Iterable, Iterator

from loopfold.adt import Const, Expr, If, Load, Map, OpCall, Stmt, Store, fold
from loopfold.adt.index import add, constant, subtract
from loopfold.adt.nesting import statements_in, with_bodies
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.lowering.names import Names


def elements_used(statements: Iterable[Stmt]) -> Iterator[Load]:
    """The element that each store writes, and those that it reads."""
    for statement in statements_in(statements):
        if isinstance(statement, Store):
            yield Load(statement.tensor, statement.indices)
            yield from loads_in(statement)


def replace_statements(
    statements: Iterable[Stmt], replace: Callable[[Stmt], Iterable[Stmt] | None]
) -> list[Stmt]:
    """Put `replace(statement)` for each statement, inner ones first. None keeps it."""
    replaced: list[Stmt] = []
    for statement in statements:
        rebuilt = with_bodies(statement, lambda body: replace_statements(body, replace))
        replacement = replace(rebuilt)
        replaced += [rebuilt] if replacement is None else replacement
    return replaced


def trip_count(loop: Map) -> int | None:
    """How often a loop runs, where that never varies."""
    count = constant(subtract(loop.stop, loop.start))
    return None if count is None else max(count, 0)


def most_trips(loop: Map) -> int | None:
    """How often a loop runs at most, where its bounds suggest that. It is only an estimate."""

    def below(node: Expr) -> tuple[Expr, ...]:
        followed = isinstance(node, OpCall) and node.op in ("minimum", "maximum", "floor_divide")
        return node.children() if followed else ()

    def ceiling(node: Expr, parts: list[int | None]) -> int | None:
        known = [part for part in parts if part is not None]
        match node, parts:
            case Const(value), _:
                return int(value)
            case OpCall("minimum"), _:
                return min(known, default=None)
            case OpCall("maximum"), [int(a), int(b)]:
                return max(a, b)
            case OpCall("floor_divide", (_, Const())), [int(a), int(b)] if b > 0:
                return a // b
        return None

    most = fold(subtract(loop.stop, loop.start), ceiling, below=below)
    return None if most is None else max(most, 0)


def with_steady_bounds(loop: Map, names: Names, split: Callable[[Map], list[Stmt]]) -> list[Stmt]:
    """`split(loop)`, where any bound that is read from memory has first been given a name.

    A loop reads its bounds once. Its pieces read them again, and the body may have changed them.
    A loop of one iteration is the way to name a value.
    """
    if not loads_in(loop.start) and not loads_in(loop.stop):
        return split(loop)
    start, stop = names.var(f"{loop.var.name}_start"), names.var(f"{loop.var.name}_stop")
    nest: Stmt = If(
        OpCall("less", (start, stop)), split(Map(loop.var, start, stop, loop.kind, loop.body))
    )
    for var, bound in ((stop, loop.stop), (start, loop.start)):
        nest = Map(var, bound, add(bound, 1), "serial", [nest])
    return [nest]
