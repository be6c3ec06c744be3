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
        f, (width, mask), length = self._f, rows.lanes, len(rows.columns)
        columns = [f.spread(column, width) for column in rows.columns]
        for first in range(0, width * length, width):
            places = [divmod(first + at, length) for at in range(width)]
            run = constant(0, rows.buffer.dtype, width)
            for number, column in enumerate(columns):
                picks = [width + row if of == number else at for at, (row, of) in enumerate(places)]
                run = f.shuffle(run, picks, column)
            on = Lanes(width, mask and f.shuffle(mask, [row for row, _ in places]))
            accesses.store(f, rows.buffer, rows.at(first)._replace(step=1), run, on)
