"""Turning the strided stores that fill short rows into whole vectors.

With a lane for each row, `W[i, 0]`, `W[i, 1]` and `W[i, 2]` each write every third element. Held
back until all three are known, they are three plain stores in place of nine masked ones.
"""

from collections.abc import Container
from typing import NamedTuple

from loopfold.adt import Tensor
from loopfold.backends.llvm import accesses
from loopfold.backends.llvm.accesses import Buffer, Lanes
from loopfold.backends.llvm.builder import Function, Value, constant
from loopfold.backends.llvm.linear import Linear, Operand
from loopfold.translators.lowering.streams import LONGEST_SHUFFLED_STRIDE


def load_pairs(f: Function, buffer: Buffer, first: Operand, lanes: Lanes) -> Value | None:
    """Each lane's element and the next, side by side, or None where that is no quicker.

    The two columns of a row, such as the parts of a complex number, then share one load.
    """
    if isinstance(first, Linear) and first.step == 2:
        return accesses.load(f, buffer, first._replace(step=1), _twice(f, lanes))
    if lanes.mask or (first.step == 0 if isinstance(first, Linear) else first.lanes == 1):
        return None

    def pair(lane: int) -> Value:
        if isinstance(first, Linear):
            start = Linear(first.factors, first.offset + lane * first.step, 1)
        else:
            start = Linear({f.emit(f"extractelement {first}, i64 {lane}"): 1}, step=1)
        return accesses.load(f, buffer, start, Lanes(2))

    runs = list(map(pair, range(lanes.width)))
    while len(runs) > 1:
        halves = zip(runs[::2], runs[1::2], strict=True)
        runs = [f.shuffle(low, range(2 * low.lanes), high) for low, high in halves]
    return runs[0]


def _twice(f: Function, lanes: Lanes) -> Lanes:
    width, mask, first = lanes
    owners = [at // 2 for at in range(2 * width)]
    return Lanes(2 * width, mask and f.shuffle(mask, owners), 2 * first)


class _Rows(NamedTuple):
    buffer: Buffer
    start: Linear
    lanes: Lanes
    columns: list[Value]

    def at(self, column: int) -> Linear:
        return self.start.plus(Linear({}, column))


class Interleaver:
    """The stores of straight-line code. Flush it before a branch, and before a tensor is read."""

    def __init__(self, f: Function) -> None:
        self._f = f
        self._held: dict[Tensor, _Rows] = {}

    def store(
        self, tensor: Tensor, buffer: Buffer, offset: Operand, value: Value, lanes: Lanes
    ) -> None:
        """Store now, or by the next flush."""
        rows = self._held.get(tensor)
        if rows and offset == rows.at(len(rows.columns)):
            rows.columns.append(value)
            if len(rows.columns) == rows.start.step:
                self._store_rows(self._held.pop(tensor))
            return
        self.flush([tensor])
        shared = buffer.lanes.width == 1
        if shared and isinstance(offset, Linear) and 1 < offset.step <= LONGEST_SHUFFLED_STRIDE:
            self._held[tensor] = _Rows(buffer, offset, lanes, [value])
        else:
            accesses.store(self._f, buffer, offset, value, lanes)

    def flush(self, tensors: Container[Tensor] | None = None) -> None:
        """Store what is held back for these tensors, or for all."""
        for tensor in [held for held in self._held if tensors is None or held in tensors]:
            rows = self._held.pop(tensor)
            for column, value in enumerate(rows.columns):
                accesses.store(self._f, rows.buffer, rows.at(column), value, rows.lanes)

    def _store_rows(self, rows: _Rows) -> None:
        f, (width, mask, _), length = self._f, rows.lanes, len(rows.columns)
        columns = [f.spread(column, width) for column in rows.columns]
        if length == 2:  # Processors have instructions for just this shuffle.
            picks = [row + column * width for row in range(width) for column in (0, 1)]
            pairs = f.shuffle(columns[0], picks, columns[1])
            accesses.store(
                f, rows.buffer, rows.start._replace(step=1), pairs, _twice(f, rows.lanes)
            )
            return
        for first in range(0, width * length, width):
            places = [divmod(first + at, length) for at in range(width)]
            run = constant(0, rows.buffer.dtype, width)
            for number, column in enumerate(columns):
                picks = [width + row if of == number else at for at, (row, of) in enumerate(places)]
                run = f.shuffle(run, picks, column)
            on = Lanes(width, mask and f.shuffle(mask, [row for row, _ in places]))
            accesses.store(f, rows.buffer, rows.at(first)._replace(step=1), run, on)
