"""Reaching a tensor's elements from many lanes at once: by a view if possible, else by indexing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from loopfold.adt import Tensor
from loopfold.backends.binder import Layout
from loopfold.backends.evaluator.affine import Affine, extremes, first_of, is_index, steps_of
from loopfold.backends.evaluator.lanes import Lanes, Storage, Value, is_array


def allocate(tensor: Tensor, sizes: Sequence[Value], lanes: Lanes) -> Lanes:
    """Give each lane a copy of a temporary, as large as the largest that any of them needs."""
    shape = (*lanes.shape, *(largest(size, lanes) for size in sizes))
    try:
        array = lanes.machine.xp.empty(shape, tensor.dtype.numpy)
    except (MemoryError, ValueError):  # NumPy raises the second for a size past 64 bits.
        raise MemoryError(f"there is not enough memory for the temporary {tensor}") from None
    lanes.machine.tensors[tensor] = Storage(array, lanes.box)
    for axis, size in enumerate(sizes):
        if type(size) is not int:
            lanes = lanes.bind((tensor, axis), size)  # Each lane is checked against its own.
    return lanes


def largest(count: Value, lanes: Lanes) -> int:
    """The greatest value of a count in an active lane, or 0 if that is greater."""
    count = lanes.spelled_out(count)
    if is_array(count):
        count = (count if lanes.mask is None else count * lanes.mask).max()
    return max(int(count), 0)


class Place(NamedTuple):
    """An element of an array for each lane."""

    array: Any
    indices: tuple[Value, ...]
    lanes: Lanes
    outside: Any
    """The lanes, active or not, whose element does not exist. None if there are none."""

    def view(self) -> Any:
        """The elements as a view with the box's axes, or None if no strides reach them."""
        if self.outside is not None or not all(map(is_index, self.indices)):
            return None
        box, strides = self.lanes.box, [0] * len(self.lanes.box)
        for index, stride in zip(self.indices, self.array.strides, strict=True):
            for axis, step in enumerate(steps_of(index)):
                strides[axis] += step * stride if len(box[axis]) > 1 else 0
        corner = self.array[(*(slice(first_of(i, box), None) for i in self.indices), ...)]
        shape = [len(axis) if stride else 1 for axis, stride in zip(box, strides, strict=True)]
        return self.lanes.machine.xp.lib.stride_tricks.as_strided(corner, shape, strides)

    def exclusive_view(self) -> Any:
        """`view`, but only if each lane has an element of its own."""
        view = self.view()
        if view is None or view.shape != self.lanes.shape or Layout.of(view).may_overlap_itself():
            return None
        return view

    def read(self) -> Value:
        """The elements. A lane that is outside gets some value, and touches no memory there."""
        xp, indices = self.lanes.machine.xp, self.indices
        if self.outside is None and {*map(type, indices)} <= {int}:
            return self.array[indices]
        if (view := self.view()) is not None:
            return view
        indices = tuple(map(self.lanes.spelled_out, indices))
        if self.outside is not None:
            if not self.array.size:
                return self.array.dtype.type(0)
            pairs = zip(indices, self.array.shape, strict=True)
            indices = tuple(xp.minimum(xp.maximum(index, 0), size - 1) for index, size in pairs)
        return self.array[indices]

    def listed(self, value: Value) -> tuple[Any, tuple[Any, ...], Any]:
        """The array, and the indices and the values of the active lanes alone."""
        lanes, xp = self.lanes, self.lanes.machine.xp
        array, indices = (self.array, self.indices) if self.indices else (self.array[None], (0,))
        columns = [
            xp.broadcast_to(xp.asarray(lanes.spelled_out(v)), lanes.shape)
            for v in (*indices, value)
        ]
        if lanes.mask is not None:
            active = xp.broadcast_to(lanes.mask, lanes.shape)
            columns = [column[active] for column in columns]
        return array, tuple(columns[:-1]), columns[-1]


def locate(tensor: Tensor, indices: Sequence[Value], lanes: Lanes) -> Place:
    """Where each lane finds `tensor[indices]`."""
    array, origin = lanes.machine.tensors[tensor]
    if not lanes.box and all(map(range.__contains__, map(range, array.shape), indices)):
        return Place(array, tuple(indices), lanes, None)
    outside = None
    for axis, (index, size) in enumerate(zip(indices, array.shape[len(origin) :], strict=True)):
        size = lanes.variables.get((tensor, axis), size) if origin else size
        if not _is_within(index, size, lanes):
            index, size = lanes.spelled_out(index), lanes.spelled_out(size)
            beyond = lanes.machine.xp.logical_or(index < 0, index >= size)
            outside = beyond if outside is None else outside | beyond
    own = [Affine(-axis.start, (*[0] * place, 1)) for place, axis in enumerate(origin)]
    return Place(array, (*own, *indices), lanes, outside)


def _is_within(index: Value, size: Value, lanes: Lanes) -> bool:
    if type(size) is not int:
        return False
    low, high = extremes(index, lanes.box) if is_index(index) else (index.min(), index.max())
    return bool(low >= 0 and high < size)
