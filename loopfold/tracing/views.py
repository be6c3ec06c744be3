"""A traced array is a buffer and an index map, so a view sees the writes to its base."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from loopfold.adt import DType, Expr, Load, OpCall, Tensor, Var, index
from loopfold.adt.index import product
from loopfold.adt.memo import memoized
from loopfold.tracing.sizes import ONE, ZERO, Shape
from loopfold.translators.analyses.variables import replaced

UNKNOWN_LENGTH = "how many elements a mask selects depends on its values"
Indices = tuple[Expr, ...]
Order = tuple[int, ...]
"""Axes from the slowest in memory to the fastest."""


@dataclass(eq=False, slots=True)
class Buffer:
    """The memory behind an array. It gets its Tensor once the whole trace is known."""

    dtype: DType
    shape: Shape
    order: Order
    origin: Literal["argument", "captured", "constant", "local"] = "local"
    written: bool = False
    read_only: bool = False
    """Whether it was given so in this call. Another call may give one that is not."""
    called: bool = False
    """Whether a Call takes it whole, so that its Tensor must keep its shape."""
    owned: bool = True
    """Whether NumPy's array would own this memory, and not be a view of a hidden one."""
    gaps: tuple[int, ...] | None = None
    """NumPy's strides, where a Call or a gather fills it densely and NumPy's array might not be."""
    contents: Hashable = field(default_factory=object)
    """Equal for two buffers only while they are sure to hold the same values."""
    tensor: Tensor | None = None
    axes: Order = ()
    """The axis of the buffer that each axis of its Tensor stands for."""
    birth: int = -1
    """When the trace made it."""
    home: Any = None
    """The Block that it was made in, if the trace made it."""
    is_cell: bool = False
    """Whether expressions may read it without an operation's `reads` saying so."""

    def element(self, indices: Indices) -> Load:
        """One element of the Tensor."""
        assert self.tensor is not None
        return Load(self.tensor, tuple([indices[axis] for axis in self.axes]))


@dataclass(frozen=True, eq=False, slots=True)
class View:
    """What an ndarray or a NumPy scalar is while tracing."""

    buffer: Buffer
    shape: Shape
    strides: tuple[int, ...]
    """In elements, as NumPy would have them in this call. They decide the layout of results."""
    index_map: Indices | None = None
    """The buffer's indices in terms of `axis(0)`, `axis(1)`, ... None is the buffer itself."""
    scalar: bool = False
    writeable: bool = True
    part: Literal["real", "imag"] | None = None
    """Set where it sees one part of each complex number. It then has an index map."""

    @property
    def dtype(self) -> DType:
        """The type of an element."""
        return self.buffer.dtype.real if self.part else self.buffer.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether each index names the same element here as in the buffer."""
        is_in_place = self.index_map in (None, axes(self.ndim)) and not self.part
        return self.shape == self.buffer.shape and is_in_place

    @property
    def contents(self) -> Hashable:
        """Equal for two views only while they are sure to hold the same values."""
        return self.buffer.contents, self.shape, self.index_map, self.part

    def at(self, indices: Indices) -> Expr:
        """One element: a Load, or a part of one."""
        element = self.buffer.element(self.place(indices))
        return OpCall(self.part, (element,)) if self.part else element

    def place(self, indices: Indices) -> Indices:
        """The buffer's indices. Spare leading indices and those of unit axes are ignored."""
        own = indices[len(indices) - self.ndim :]
        own = tuple([ZERO if size is ONE else i for size, i in zip(self.shape, own, strict=True)])
        return own if self.index_map is None else compose(self.index_map, own)

    def through(self, shape: Sequence[Expr], strides: Sequence[int], indices: Indices) -> View:
        """The view whose element at `axis(0)`, `axis(1)`, ... is this one's at `indices`."""
        mapped = indices if self.index_map is None else compose(self.index_map, indices)
        return replace(
            self, shape=tuple(shape), strides=tuple(strides), index_map=mapped, scalar=False
        )

    def slab(self, along: int, start: Expr | int, width: Expr, step: int = 1) -> View:
        """`width` elements along one axis, from `start` on. Unlike a slice, it is not clamped."""
        shape, indices = list(self.shape), list(axes(self.ndim))
        shape[along] = width
        indices[along] = index.add(index.multiply(step, axis(along)), start)
        return self.through(shape, self.strides, tuple(indices))

    def same_elements(self, other: View) -> bool:
        """Whether both name the same element of the same buffer at every index."""
        mine, theirs = (axes(v.ndim) if v.index_map is None else v.index_map for v in (self, other))
        is_alike = (self.shape, self.part) == (other.shape, other.part)
        return self.buffer is other.buffer and is_alike and mine == theirs


@dataclass(frozen=True, eq=False, slots=True)
class Selection:
    """`array[mask]`, whose length is unknown. It is kept as all the elements, and the mask."""

    view: View
    mask: View
    """It has the view's leading axes, and is never written."""
    chosen: Hashable
    """Equal for two selections only if they are sure to have the same mask."""


def axis(number: int) -> Var:
    """What stands for a view's own index in its index map. No program can have this name."""
    return Var(f"_{number}")


def axes(count: int) -> Indices:
    """The identity map."""
    return tuple(map(axis, range(count)))


@memoized
def compose(index_map: Indices, indices: Indices) -> Indices:
    """The map at the given indices."""
    table = dict(zip(axes(len(indices)), indices, strict=True))
    return tuple(index.add(replaced(part, table)) for part in index_map)


def dense_strides(shape: Shape, order: Order) -> Shape:
    """The strides of an array with no gaps."""
    return tuple(
        product(shape[inner] for inner in order[order.index(own) + 1 :])
        for own in range(len(shape))
    )
