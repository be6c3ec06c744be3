"""An argument such as `A[i, 1:-1]`, read into a Window with the meaning that NumPy gives it."""

import ast
from collections.abc import Callable
from contextlib import suppress

from loopfold.adt import Const, DType, Expr, OpCall, Refused, Var, index
from loopfold.translators.analyses.loop_bounds import largest, smallest
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.composition import (
    Requirement,
    Window,
    axes,
    in_words,
    is_never_negative,
    multiplied_out,
)
from loopfold.translators.text.expressions import ExpressionReader, listed
from loopfold.translators.text.source import Mistake

_ALL = ast.Slice()


class SliceReader:
    """Reads the tensors among one call's arguments."""

    def __init__(
        self, reader: ExpressionReader, frames: Frames, require: Callable[[Requirement], None]
    ) -> None:
        self._reader, self._frames, self._require = reader, frames, require
        self.uncut: list[Expr] = []
        """Conditions under which each slice is as long as it is written to be."""

    def window(self, node: ast.expr) -> Window:
        """A tensor's name, with any subscripts and `.T` after it."""
        match node:
            case ast.Subscript(inner, key):
                return self._subscripted(self.window(inner), listed(key))
            case ast.Attribute(inner, "T"):
                window = self.window(inner)
                return window.through(axes(len(window.shape))[::-1], window.shape[::-1])
        return Window.whole(self._reader.array(node).tensor)

    def _subscripted(self, window: Window, keys: list[ast.expr]) -> Window:
        gaps = [n for n, key in enumerate(keys) if getattr(key, "value", None) is ...]
        gap, rank = gaps[0] if gaps else len(keys), len(window.shape)
        before, after = keys[:gap], keys[gap + 1 :]
        if len(before + after) > rank:
            raise Mistake(keys[-1], f"there are more indices here than the {rank} that fit")
        indices, shape = list[Expr](), list[Expr]()
        for axis, key in enumerate([*before, *[_ALL] * (rank - len(before + after)), *after]):
            size = window.shape[axis]
            if isinstance(key, ast.Slice):
                position, length = self._slice(key, size, axes(rank)[len(shape)])
                shape.append(length)
            else:
                position, _ = self._position(key, size)
                if not window.spans(axis):  # Nothing would check it when the program runs.
                    inside = index.all_of(index.in_range(position, 0, size))
                    complaint = f"the index {in_words(position)} may lie outside its slice"
                    self._require(Requirement(inside, complaint))
            indices.append(position)
        return window.through(indices, shape)

    def _slice(self, key: ast.Slice, size: Expr, axis: Var) -> tuple[Expr, Expr]:
        """The index of a slice's element, and its length."""
        step = index.constant(self._reader.integer(key.step, "a step")) if key.step else 1
        if not step:
            raise Mistake(key, "a step is a constant other than 0")
        ends = (key.lower, key.upper) if step > 0 else (key.upper, key.lower)
        floor = Const(0 if step > 0 else -1)
        ceiling = index.add(size, floor)
        low = self._end(ends[0], size, floor) if ends[0] else floor
        high = self._at_most(self._end(ends[1], size, floor), ceiling) if ends[1] else ceiling
        distance = index.subtract(high, low)
        distance = min(distance, multiplied_out(distance), key=lambda each: len(str(each)))
        position = index.add(low if step > 0 else high, index.multiply(step, axis))
        return position, self._at_least(index.ceil_divide(distance, abs(step)), Const(0))

    def _end(self, node: ast.expr, size: Expr, floor: Expr) -> Expr:
        """A slice's end, counted from the start. It may lie past the size."""
        number = self._reader.integer(node, "an index", position=True)
        if not loads_in(number):
            with suppress(Refused):  # Then its sign is tested when the program runs.
                position, is_from_the_end = self._position(node, size)
                return self._at_least(position, floor) if is_from_the_end else position
        match number:
            case OpCall("i64", (wide,)) if wide.dtype is DType.U64:  # It is negative by wrapping.
                if_negative = size
            case _:
                if_negative = number + size
        is_negative = OpCall("less", (number, Const(0)))
        return largest([OpCall("where", (is_negative, if_negative, number)), floor], self._frames)

    def _at_least(self, value: Expr, limit: Expr) -> Expr:
        return self._cut(largest, value, limit, index.subtract(value, limit))

    def _at_most(self, value: Expr, limit: Expr) -> Expr:
        return self._cut(smallest, value, limit, index.subtract(limit, value))

    def _cut(
        self, extreme: Callable[[list[Expr], Frames], Expr], value: Expr, limit: Expr, room: Expr
    ) -> Expr:
        if loads_in(value):
            return extreme([value, limit], self._frames)
        if is_never_negative(room, self._frames):
            return value
        self.uncut.append(OpCall("equal", (cut := extreme([value, limit], self._frames), value)))
        return cut

    def _position(self, node: ast.expr, size: Expr) -> tuple[Expr, bool]:
        """An index or a slice's end, and whether it was counted back from the size."""
        number = self._reader.integer(node, "an index", position=True)
        if loads_in(number) or is_never_negative(number, self._frames):
            return number, False
        if proves(self._frames, OpCall("less", (number, Const(0)))):
            return index.add(size, number), True
        complaint = f"the index {in_words(number)} may or may not be negative"
        if proves(self._frames, OpCall("less_equal", (number, Const(0)))):
            raise Refused(f"{complaint}: count back from the size, as in N - K")
        self._require(Requirement(OpCall("greater_equal", (number, Const(0))), complaint))
        return number, False
