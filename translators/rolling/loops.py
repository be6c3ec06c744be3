"""Rolling the repeated statements of a trace back into loops."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import sub
from typing import NamedTuple

from loopfold.adt import Alloc, Const, DType, Expr, Load, Map, Param, Program, Stmt, Tensor, Var
from loopfold.adt.index import add, multiply
from loopfold.adt.printer import names_in
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.sites import Site
from loopfold.translators.analyses.variables import free_variables, fresh_name, replace_tensor
from loopfold.translators.rolling.forms import Form, filled, form_of
from loopfold.translators.rolling.runs import Item, Row, Run, best_run, cut_between_steps
from loopfold.translators.rolling.storage import share_storage

_SHORT_RUN = 40
"""Up to this many nests compile quickly, and may be fused across the steps."""
_SHORT_FUSED_RUN, _FUSED_STEP = 256, 32
"""Steps that would fuse into one kernel stay unrolled for longer, and then go many at a time."""
_MOST_STEPS_A_TURN = 4
_MOST_SEARCHES = 64


class Rolled(NamedTuple):
    """A program with its loops of steps."""

    program: Program
    steps: frozenset[Var]
    """The variables of the new loops."""
    tables: Mapping[Tensor, Sequence[Const]]
    """The new, last parameters, which hold the constants that differ from step to step."""


def roll(program: Program) -> Rolled:
    """Make a loop of each long run of statements that differ only in numbers and temporaries.

    The program is a trace: it has its Allocs at the top level. Given the tables, the result does
    the same arithmetic in the same order.

    >>> import numpy as np
    >>> def fill_rows(x):
    ...     for k in range(1, 100):
    ...         x[k] = 0.5
    >>> print(roll(lf.trace(fill_rows, np.ones((100, 8))).unwrap()).program)
    def fill_rows(x: InOut[f64[N, 8]]):
        assert N >= 100
        for step in range(99):
            for i in range(8):
                x[step + 1, i] = 0.5
    """
    if len(program.body) <= _SHORT_RUN:
        return Rolled(program, frozenset(), {})
    roller = _Roller(names_in(program))
    rolled = program.with_body(roller.rolled(program.body))
    tables = {}
    for draft, values in roller.tables.values():
        table = Tensor(draft.name, draft.dtype, (Const(len(values)),))
        rolled = replace(
            replace_tensor(rolled, draft, table), params=(*rolled.params, Param(table))
        )
        tables[table] = values
    return Rolled(rolled if roller.steps else program, frozenset(roller.steps), tables)


class _Turn(NamedTuple):
    """What would be one iteration of the loop."""

    outline: Hashable
    """Equal where two turns differ in their numbers alone."""
    local: dict[Tensor, int]
    """The temporaries that nothing outside the turn touches, numbered."""
    forms: list[Form]
    """The shape of each of those, and then each statement."""


def _turn(row: Row, start: int, stop: int) -> _Turn:
    forms = [item.form for item in row.items[start:stop] if item.form]
    used = dict.fromkeys(tensor for form in forms for tensor in form.tensors)
    inside = (t for t in used if start <= row.first.get(t, -1) and row.last[t] < stop)
    local = {tensor: number for number, tensor in enumerate(inside)}
    forms = [*(form_of(Load(tensor, tensor.shape)) for tensor in local), *forms]
    outline = [(form.template, *(local.get(t, t) for t in form.tensors)) for form in forms]
    return _Turn(tuple(outline), local, forms)


def _change(pair: tuple[_Turn, _Turn]) -> tuple[int, ...] | None:
    """How the offsets move from one turn to the next, if nothing else does."""
    if pair[0].outline != pair[1].outline:
        return None
    before, after = ([n for form in turn.forms for n in form.offsets] for turn in pair)
    return tuple(map(sub, after, before))


def _steady_turns(row: Row, run: Run) -> tuple[int, list[_Turn]]:
    """The longest stretch whose offsets are affine in the step, and where it starts."""
    turns = [_turn(row, start, start + run.period) for start in run.steps]
    first = best = length = 0
    for change, group in groupby(pairwise(turns), _change):
        pairs = len(list(group))
        if change is not None and pairs >= length:
            best, length = first, pairs + 1
        first += pairs
    return run.start + best * run.period, turns[best : best + length]


def _would_fuse(row: Row, run: Run) -> bool:
    """Whether the steps work element by element on all that they write."""
    items = row.items[run.start : run.start + 2 * run.period]
    uses = accesses(*(Site(item.statement, (place,), ()) for place, item in enumerate(items)))
    written = {a.tensor: a.indices for a in uses if a.writes}
    for a in (a for a in uses if a.tensor in written):
        if a.indices is None or a.indices != written[a.tensor]:
            return False
        moving = frozenset().union(*map(free_variables, a.indices))
        if a.writes and any(loop.var not in moving for loop in a.site.loops):
            return False
    return True


class _Roller:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self.steps: list[Var] = []
        self.tables: dict[DType, tuple[Tensor, list[Const]]] = {}

    def rolled(self, statements: Sequence[Stmt]) -> list[Stmt]:
        """A statement list with its loops, the one that saves most first."""
        own = {s.tensor for s in statements if isinstance(s, Alloc)}
        items = [Item(s, form_of(s)) for s in statements if not isinstance(s, Alloc)]
        row = Row(items, frozenset(t for item in items for t in item.tensors) - own)
        failed: list[Run] = []
        for _ in range(_MOST_SEARCHES):
            run = best_run(row, failed)
            if run is None or run.stop - run.start <= _SHORT_RUN:
                break
            if shorter := self._with_loop(row, run):
                row, failed = shorter, []
            else:
                failed.append(run)
        return list(row.statements())

    def _with_loop(self, row: Row, run: Run) -> Row | None:
        run, length = cut_between_steps(row, run), run.stop - run.start
        if _would_fuse(row, run):
            if length <= _SHORT_FUSED_RUN:
                return None
            run = run._replace(period=run.period * -(-_FUSED_STEP // run.period))
        # Steps that swap their buffers look alike every time, but are alike only every so often.
        for period in range(run.period, run.period * _MOST_STEPS_A_TURN + 1, run.period):
            if len(run._replace(period=period).steps) < 2:
                break
            shared, turns = share_storage(row, run._replace(period=period))
            choices = (
                _steady_turns(shared, Run(start, run.stop, period * turns))
                for start in range(run.start, run.start + period * turns, period)
            )
            start, steady = max(choices, key=lambda choice: len(choice[1]))
            covered = len(steady) * period * turns
            if covered > _SHORT_RUN or 2 * covered >= length:
                loop = Item(self._loop(steady), None)
                items = [*shared.items[:start], loop, *shared.items[start + covered :]]
                return Row(items, row.outside | {table for table, _ in self.tables.values()})
        return None

    def _loop(self, turns: Sequence[_Turn]) -> Map:
        step = Var(self._name("step"))
        self.steps.append(step)
        body = self.rolled(list(self._body(turns, step)))
        return Map(step, 0, len(turns), "serial", body)

    def _body(self, turns: Sequence[_Turn], step: Var) -> Iterator[Stmt]:
        resized: dict[Tensor, Tensor] = {}
        for forms in zip(*(turn.forms for turn in turns), strict=True):
            first, second = forms[:2]
            pairs = zip(first.offsets, second.offsets, strict=True)
            offsets = [add(multiply(b - a, step), a) for a, b in pairs]
            columns = zip(*(form.values for form in forms), strict=True)
            values = [self._value(column, step) for column in columns]
            tensors = [resized.get(tensor, tensor) for tensor in first.tensors]
            node = filled(first.template, tensors, offsets, values)
            if isinstance(node, Load):
                resized[node.tensor] = replace(node.tensor, shape=node.indices)
                node = Alloc(resized[node.tensor])
            yield node

    def _value(self, column: Sequence[Const], step: Var) -> Expr:
        if len(set(column)) == 1:
            return column[0]
        dtype = column[0].dtype
        if dtype not in self.tables:
            self.tables[dtype] = Tensor(self._name("by_step"), dtype, (Const(0),)), []
        table, values = self.tables[dtype]
        values += column
        return Load(table, (add(step, len(values) - len(column)),))

    def _name(self, hint: str) -> str:
        self._taken.add(name := fresh_name(hint, self._taken))
        return name
