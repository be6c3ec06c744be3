"""A statement list as a row of forms, and the stretches of it that repeat."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from loopfold.adt import Alloc, Stmt, Tensor
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.rolling.forms import Form

FEWEST_STEPS = 3
_LONGEST_STEP = 4096


class Item(NamedTuple):
    """A statement other than an Alloc. A loop that has been rolled has no form."""

    statement: Stmt
    form: Form | None

    @property
    def tensors(self) -> Sequence[Tensor]:
        """What it touches, in an order that is the same for all of one template."""
        return self.form.tensors if self.form else sorted(touches(self.statement), key=str)


class Run(NamedTuple):
    """The positions from `start` to `stop`, which look alike every `period`."""

    start: int
    stop: int
    period: int

    @property
    def steps(self) -> range:
        """Where each whole step begins."""
        return range(self.start, self.stop - self.period + 1, self.period)


class Row:
    """Items in order, and the first and last position at which each temporary is touched."""

    def __init__(self, items: Sequence[Item], outside: frozenset[Tensor]) -> None:
        self.items, self.outside = items, outside
        self.uses: dict[Tensor, list[int]] = {}
        for position, item in enumerate(items):
            for tensor in item.tensors:
                if tensor not in outside:
                    self.uses.setdefault(tensor, []).append(position)
        self.first: Mapping[Tensor, int] = {t: uses[0] for t, uses in self.uses.items()}
        self.last: Mapping[Tensor, int] = {t: uses[-1] for t, uses in self.uses.items()}

    def statements(self) -> Iterator[Stmt]:
        """The statement list, each temporary allocated just before its first use."""
        for position, item in enumerate(self.items):
            yield from (Alloc(t) for t in item.tensors if self.first.get(t) == position)
            yield item.statement


def best_run(row: Row, excluded: Iterable[Run]) -> Run | None:
    """The run that would save most statements, apart from those excluded and their multiples."""
    numbers: dict[Hashable, int] = {}
    looks = (_look(item, position, row.outside) for position, item in enumerate(row.items))
    kinds = np.array([numbers.setdefault(look, len(numbers)) for look in looks])
    best, most = None, 0
    for period in range(1, min(len(kinds) // FEWEST_STEPS, _LONGEST_STEP) + 1):
        if len(kinds) - period <= most:
            break
        repeats = kinds[period:] == kinds[:-period]
        for run in excluded:
            if period % run.period == 0:
                repeats[run.start : max(run.stop - period, 0)] = False
        if np.count_nonzero(repeats) > most:
            breaks = np.flatnonzero(np.concatenate([[True], ~repeats, [True]]))
            longest = np.argmax(np.diff(breaks))
            start, saved = int(breaks[longest]), int(breaks[longest + 1] - breaks[longest] - 1)
            if saved > most and saved >= (FEWEST_STEPS - 1) * period:
                best, most = Run(start, start + saved + period, period), saved
    return best


def _look(item: Item, position: int, outside: frozenset[Tensor]) -> Hashable:
    if item.form is None:
        return position
    return item.form.template, *(t if t in outside else None for t in item.form.tensors)


def cut_between_steps(row: Row, run: Run) -> Run:
    """Start the run where the fewest temporaries are alive, since only those cannot be fused."""
    middle = run.steps[(len(run.steps) - 1) // 2]
    change = [0] * (len(row.items) + 1)
    for tensor, first in row.first.items():
        weight = 16 ** len(tensor.shape)
        change[first + 1] += weight
        change[row.last[tensor] + 1] -= weight
    alive = list(accumulate(change))[middle : middle + run.period]
    return run._replace(start=run.start + alive.index(min(alive)))
