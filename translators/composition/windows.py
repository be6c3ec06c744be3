"""The part of a tensor that a callee sees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from loopfold.adt import Expr, Load, Tensor, Var, index
from loopfold.translators.analyses.variables import replaced


def axes(rank: int) -> tuple[Var, ...]:
    """What stands for a window's own indices. No program can have these names."""
    return tuple(Var(f"_{axis}") for axis in range(rank))


class Window(NamedTuple):
    """A tensor, a slice of it, a transpose or the like."""

    element: Load
    """The tensor's element at the window's `axes`."""
    shape: tuple[Expr, ...]

    @staticmethod
    def whole(tensor: Tensor) -> Window:
        """All of a tensor."""
        return Window(Load(tensor, axes(len(tensor.shape))), tensor.shape)

    @property
    def tensor(self) -> Tensor:
        """What it looks into."""
        return self.element.tensor

    def place(self, indices: Sequence[Expr]) -> tuple[Expr, ...]:
        """The tensor's indices for the window's."""
        table = dict(zip(axes(len(self.shape)), indices, strict=True))
        return tuple(index.add(replaced(part, table)) for part in self.element.indices)

    def through(self, indices: Sequence[Expr], shape: Sequence[Expr]) -> Window:
        """The window whose element at its `axes` is this one's at `indices`."""
        return Window(Load(self.tensor, self.place(indices)), tuple(shape))

    def spans(self, axis: int) -> bool:
        """Whether an index that leaves the window along an axis leaves the tensor too."""
        own = axes(len(self.shape))[axis], self.shape[axis]
        return own in zip(self.element.indices, self.tensor.shape, strict=True)
