"""Giving the arrays that one step leaves for another a home that every step can name.

A trace makes a new temporary in each step. Those that later steps read take turns in a few
buffers, and those that are kept to the end become the rows of one. Each change is checked against
the lifetimes, so it is right whether or not the steps then make a loop.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopfold.adt import Const, Expr, Tensor, Var
from loopfold.adt.index import constant, subtract
from loopfold.translators.analyses.accesses import Access, accesses
from loopfold.translators.analyses.sites import Site
from loopfold.translators.analyses.variables import loads_in, replace_tensor
from loopfold.translators.rolling.forms import form_of
from loopfold.translators.rolling.runs import Item, Row, Run

_MOST_TURNS = 4
_SHORT_STEP = 24


class _Home(NamedTuple):
    tensor: Tensor
    place: tuple[Expr, ...] = ()

    def indices(self, own: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return (*self.place, *own)


def share_storage(row: Row, run: Run) -> tuple[Row, int]:
    """The row with its carried temporaries moved, and after how many steps their turns repeat."""
    homes: dict[Tensor, _Home] = {}
    rings: list[tuple[list[Tensor | None], int]] = []
    for series in _series(row, run):
        typical = (len(series) - 1) // 3
        tensor, next_step = series[typical], run.steps[typical] + run.period
        if tensor is None or row.last[tensor] < next_step:
            continue
        if row.last[tensor] >= run.steps[-1] + run.period:
            homes.update(_as_rows(row, series))
        elif turns := _turns_needed(row, series[typical:], run.period):
            rings.append((series, turns))
    most = max((turns for _, turns in rings), default=1)
    for series, turns in rings:
        homes.update(_in_turn(row, series, most if turns > 1 else 1))
    return Row([_moved(item, homes) for item in row.items], row.outside), most


def _series(row: Row, run: Run) -> Iterator[list[Tensor | None]]:
    """For each tensor in a step's text, the temporary that each step makes there, if any."""
    for offset in range(run.period):
        positions = [start + offset for start in run.steps]
        for column in zip(*(row.items[position].tensors for position in positions), strict=True):
            pairs = zip(column, positions, strict=True)
            yield [t if row.first.get(t) == position else None for t, position in pairs]


def _accesses(row: Row, tensor: Tensor, positions: Sequence[int]) -> list[Access]:
    sites = (Site(row.items[position].statement, (position,), ()) for position in positions)
    return [access for access in accesses(*sites) if access.tensor is tensor]


def _turns_needed(row: Row, series: Sequence[Tensor | None], period: int) -> int | None:
    old = series[0]
    assert old is not None
    for turns, new in enumerate(series[1 : _MOST_TURNS + 1], 1):
        if new is not None and _may_follow(row, old, new):
            # In one buffer, a stencil could not be fused with the nest that writes its result.
            reads = _accesses(row, old, row.uses[old][1:])
            shifted = any(not isinstance(i, Var) for a in reads for i in a.indices or ())
            return max(turns, 2) if shifted and period <= _SHORT_STEP else turns
    return None


def _may_follow(row: Row, old: Tensor, new: Tensor) -> bool:
    """Whether `new` may have the memory of `old`: after it, or element by element as it goes."""
    position = row.first[new]
    if row.last[old] != position:
        return row.last[old] < position
    match _accesses(row, new, [position]):
        case [Access(_, tuple(indices), True, site)]:
            once_each = set(indices) == {loop.var for loop in site.loops}
            reads = _accesses(row, old, [position])
            return once_each and all(a.indices == indices and not a.writes for a in reads)
    return False


def _in_turn(row: Row, series: Sequence[Tensor | None], turns: int) -> dict[Tensor, _Home]:
    homes = {}
    for turn in range(turns):
        tenants: list[Tensor] = []
        for tensor in filter(None, reversed(series[turn::turns])):
            if not tenants or _may_follow(row, tensor, tenants[-1]):
                tenants.append(tensor)
        if len(tenants) > 1:
            ends = tenants[0], tenants[-1]
            home = ends[0] if _holds(*ends) else ends[1]
            fitting = [t for t in tenants if t.shape == home.shape or _may_grow(row, t, home)]
            homes.update(dict.fromkeys(fitting, _Home(home)))
    return homes


def _holds(large: Tensor, small: Tensor) -> bool:
    if len(large.shape) != len(small.shape):
        return False
    spare = [constant(subtract(a, b)) for a, b in zip(large.shape, small.shape, strict=True)]
    return all(room is not None and room >= 0 for room in spare)


def _may_grow(row: Row, tensor: Tensor, home: Tensor) -> bool:
    return _holds(home, tensor) and _ignores_its_shape(row, tensor)


def _ignores_its_shape(row: Row, tensor: Tensor) -> bool:
    """Whether no Call takes it whole, and no index from data is checked against its sizes."""
    uses = _accesses(row, tensor, row.uses[tensor])
    return all(a.indices is not None and not any(map(loads_in, a.indices)) for a in uses)


def _as_rows(row: Row, series: Sequence[Tensor | None]) -> dict[Tensor, _Home]:
    model = next(filter(None, series))
    table = Tensor(model.name, model.dtype, (Const(len(series)), *model.shape))
    if not _ignores_its_shape(row, model):
        return {}
    return {
        tensor: _Home(table, (Const(place),))
        for place, tensor in enumerate(series)
        if tensor and tensor.shape == model.shape and _ignores_its_shape(row, tensor)
    }


def _moved(item: Item, homes: dict[Tensor, _Home]) -> Item:
    statement = item.statement
    for tensor in item.tensors:
        if home := homes.get(tensor):
            statement = replace_tensor(statement, tensor, home.tensor, home.indices)
    if statement is item.statement:
        return item
    return Item(statement, item.form and form_of(statement))
