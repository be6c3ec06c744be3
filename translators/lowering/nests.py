"""What the passes ask of a loop and its body."""

from collections.abc import Callable, Iterable, Iterator

from loopfold.adt import Load, Map, OpCall, Stmt, Store
from loopfold.adt.index import add
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.nests import nested
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.rewrites.editing.scopes import Names


def elements_used(statements: Iterable[Stmt]) -> Iterator[Load]:
    """The element that each store writes, and those that it reads."""
    for statement in statements_in(statements):
        if isinstance(statement, Store):
            yield Load(statement.tensor, statement.indices)
            yield from loads_in(statement)


def with_steady_bounds(loop: Map, names: Names, split: Callable[[Map], list[Stmt]]) -> list[Stmt]:
    """`split(loop)`, where any bound that is read from memory has first been given a name.

    A loop reads its bounds once. Its pieces read them again, and the body may have changed them.
    A loop of one iteration is the way to name a value.
    """
    if not loads_in(loop.start) and not loads_in(loop.stop):
        return split(loop)
    start, stop = names.var(f"{loop.var.name}_start"), names.var(f"{loop.var.name}_stop")
    lets = [Loop(var, x, add(x, 1)) for var, x in ((start, loop.start), (stop, loop.stop))]
    named = Map(loop.var, start, stop, loop.kind, loop.body)
    return nested([*lets, OpCall("less", (start, stop))], split(named))
