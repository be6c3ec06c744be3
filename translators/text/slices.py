"""An argument such as `A[i, 1:-1]`, read into a Window with the meaning that NumPy gives it."""

import ast
from collections.abc import Callable

from loopfold.adt import Const, Expr, OpCall, Var, index
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.composition import Requirement, Window, axes
from loopfold.translators.rewrites.editing.loop_bounds import largest, smallest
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
                    self._require(Requirement(inside, f"{position} may lie outside its slice"))
            indices.append(position)
        return window.through(indices, shape)

    def _slice(self, key: ast.Slice, size: Expr, axis: Var) -> tuple[Expr, Expr]:
        """The index of a slice's element, and its length."""
        step = index.constant(self._reader.integer(key.step, "a step")) if key.step else 1
        if not step:
            raise Mistake(key, "a step is a constant other than 0")
        ends = (key.lower, key.upper) if step > 0 else (key.upper, key.lower)
        low: Expr = Const(0 if step > 0 else -1)
        floor, high = low, index.add(size, low)

        def end(node: ast.expr) -> Expr:
            position, is_from_the_end = self._position(node, size)
            if loads_in(position):
                is_negative, is_from_the_end = OpCall("less", (position, Const(0))), True
                position = OpCall("where", (is_negative, position + size, position))
            return self._cut(largest, position, floor) if is_from_the_end else position

        low = end(ends[0]) if ends[0] else low
        high = self._cut(smallest, end(ends[1]), high) if ends[1] else high
        length = index.ceil_divide(index.subtract(high, low), abs(step))
        position = index.add(low if step > 0 else high, index.multiply(step, axis))
        return position, self._cut(largest, length, Const(0))

    def _cut(self, extreme: Callable[[list[Expr], Frames], Expr], value: Expr, limit: Expr) -> Expr:
        cut = extreme([value, limit], self._frames)
        if cut is not value and not loads_in(value):
            self.uncut.append(OpCall("equal", (cut, value)))
        return cut

    def _position(self, node: ast.expr, size: Expr) -> tuple[Expr, bool]:
        """An index or a slice's end, and whether it was counted back from the size."""
        number = self._reader.integer(node, "an index", position=True)
        below, at_most, at_least = (
            OpCall(op, (number, Const(0))) for op in ("less", "less_equal", "greater_equal")
        )
        if loads_in(number) or proves(self._frames, at_least):
            return number, False
        if proves(self._frames, below):
            return index.add(size, number), True
        complaint = f"{number} may or may not be negative: count back from the size, as in N - K"
        if proves(self._frames, at_most):
            raise Mistake(node, complaint)
        self._require(Requirement(at_least, complaint))
        return number, False
