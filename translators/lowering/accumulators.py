"""What a loop's iterations reduce into, and the statements that private copies of it need."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from loopfold.adt import Alloc, Const, Expr, If, Load, Map, OpCall, Stmt, Store, Tensor, Var
from loopfold.adt.index import add, maximum, subtract
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.bounding_boxes import Box, Span
from loopfold.translators.analyses.dependences import only_reduction, shared_by_tensor, stays_put
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Loop, Site
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import Indices, free_variables, loads_in, replaced
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.strategies import bottom_up, rule


class Window(NamedTuple):
    """A box of a tensor that a loop only reduces into."""

    tensor: Tensor
    op: str
    identity: Const
    box: Box
    certain: bool
    """Whether every element is sure to be updated."""

    @property
    def shape(self) -> Indices:
        """The shape of a private copy."""
        return self.box.shape

    def update(self, tensor: Tensor, indices: Indices, term: Expr) -> Store:
        """The statement that folds a term into an element."""
        return Store(tensor, indices, OpCall(self.op, (Load(tensor, indices), term)))

    def merge(self, position: Indices, total: Expr) -> Stmt:
        """Fold a private total into the tensor.

        An element that the loop never updated may lie outside the tensor or belong to another
        thread. Its total is still the identity, and it is left alone.
        """
        update = self.update(self.tensor, self.box.element(position), total)
        if self.certain:
            return update
        pair: Indices = (total, self.identity)
        if total.dtype.kind == "f":
            pair = tuple(OpCall("to_bits", (side,)) for side in pair)
        return If(OpCall("not_equal", pair), [update])


class Copy(NamedTuple):
    """A private stand-in for a window, and variables that run over its positions."""

    window: Window
    tensor: Tensor
    at: tuple[Var, ...]

    def each_position(self, body: list[Stmt], innermost: str = "serial") -> list[Stmt]:
        """Loops of those variables around some statements."""
        kind = innermost
        for var, extent in reversed(list(zip(self.at, self.window.shape, strict=True))):
            body, kind = [Map(var, 0, extent, kind, body)], "serial"
        return body

    def cleared(self, *lane: Var) -> Store:
        """The statement that starts a position off, in one lane if it has several."""
        return Store(self.tensor, (*self.at, *lane), self.window.identity)

    def merged(self, lanes: Map, total: Tensor) -> list[Stmt]:
        """Total the lanes of each position, in a loop with this header, and merge the total."""
        share = self.window.update(total, (), self.tensor[*self.at, lanes.var])
        start: list[Stmt] = [Alloc(total), Store(total, (), self.window.identity)]
        merge = self.window.merge(self.at, Load(total))
        return self.each_position([*start, lanes.with_body([share]), merge])


def private_copies(
    windows: Iterable[Window], names: Names, suffix: str, *lanes: int
) -> dict[Window, Copy]:
    """A copy of each window, with a last axis if it has `lanes`."""
    copies = {}
    for window in dict.fromkeys(windows):
        name, shape = window.tensor.name, (*window.shape, *map(Const, lanes))
        tensor = names.tensor(f"{name}_{suffix}", window.tensor.dtype, shape)
        copies[window] = Copy(window, tensor, tuple(names.var(f"{name}_i") for _ in window.shape))
    return copies


def reduction_windows(loop: Map) -> Mapping[Stmt, Window]:
    """The stores through which a verified loop's iterations share a tensor, and what they reach."""
    if not any(_reduces_across(statement, loop.var) for statement in statements_in(loop.body)):
        return {}
    return {
        access.site.statement: window
        for group in shared_by_tensor(Site(loop, (), ())).values()
        if only_reduction(group, loop.var)
        for access, window in _windows(loop, [access for access in group if access.writes])
    }


def _reduces_across(statement: Stmt, var: Var) -> bool:
    return (
        isinstance(statement, Store)
        and stays_put(statement.indices, var)
        and as_reduction(statement) is not None
    )


def _windows(loop: Map, stores: list[Access]) -> Iterator[tuple[Access, Window]]:
    for access in stores:
        reduction = as_reduction(access.site.statement)
        assert reduction is not None and access.indices is not None
        # One statement may stand in several places, and then needs a window that suits them all.
        places = [a for a in stores if a.site.statement is access.site.statement]
        spans = []
        for index, size in zip(access.indices, access.tensor.shape, strict=True):
            options = {_span(index, size, place.site.loops) for place in places}
            spans.append(options.pop() if len(options) == 1 else (Const(0), size))
        box = Box(tuple(Span(*span) for span in spans))
        certain = bool(trip_count(loop)) and len(access.frames) == 1
        window = Window(access.tensor, reduction.op, reduction.identity, box, certain)
        yield access, window


def _span(index: Expr, size: Expr, loops: tuple[Loop, ...]) -> tuple[Expr, Expr | None]:
    """The first value that an index takes in these loops, and how many follow from there."""
    variables = {loop.var for loop in loops}
    if not free_variables(index) & variables:
        return index, None
    for var, start, stop in loops:
        first, extent = add(subtract(index, var), start), subtract(stop, start)
        if not any(free_variables(e) & variables or loads_in(e) for e in (first, extent)):
            return first, maximum(extent, 0)
    return Const(0), size


def redirected(
    statements: Iterable[Stmt],
    windows: Mapping[Stmt, Window],
    copies: Mapping[Window, Copy],
    placed: Callable[[Indices], Indices] = tuple,
) -> list[Stmt]:
    """The statements, with each reduction that has a copy going there, at a `placed` position."""
    targets = {
        store: Load(copies[window].tensor, placed(window.box.locate(store.indices)))
        for store, window in windows.items()
        if window in copies and isinstance(store, Store)
    }
    return rewritten(bottom_up(reduce_into(targets)), [*statements]) if targets else [*statements]


@rule
def reduce_into(store: Store, targets: Mapping[Store, Load]) -> Store | None:
    """A term may be folded into another element, which is merged later"""
    if (target := targets.get(store)) is None:
        return None
    value = replaced(store.value, {Load(store.tensor, store.indices): target})
    return Store(target.tensor, target.indices, value)
