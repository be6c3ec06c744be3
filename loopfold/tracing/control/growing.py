"""A list that a captured loop appends to, whose items are the rows of a buffer."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from loopfold.adt import Expr, index
from loopfold.adt.library import named_function
from loopfold.tracing.basic_indexing import is_integer, sliced
from loopfold.tracing.control.either import scalar_type
from loopfold.tracing.control.junctions import Junction, Move, form_of
from loopfold.tracing.control.places import Holder
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import as_view
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.symbolic_numbers import as_size, is_python_number, number
from loopfold.tracing.tracer import Tracer, apply, call, tracer_for, view_of
from loopfold.tracing.views import View

Added = list[tuple[View, Any]]
"""The items of one step, each as an array and with its form."""
_SPARE_ROOM = 2**16
"""How many numbers may be appended beyond one for each step of a `for`. More are a doubt."""
_OF_ARRAYS = """array asarray sum prod mean std var max min argmax argmin any all cumsum cumprod
    diff sort argsort partition argpartition median percentile quantile average dot linalg.norm"""
_UNALIKE = "a loop appends items that differ in type or in shape"


class Rows(NamedTuple):
    """The items that one loop appended."""

    array: Any
    form: Literal["numpy", "python", "nested", "unlike a row"]
    """NumPy's own, Python's numbers, lists and tuples of numbers, or 0-d or read-only arrays."""

    @property
    def are_items(self) -> bool:
        """Whether a row can stand for its item."""
        return self.form in ("numpy", "python")


def _form(item: Any) -> Any:
    if type(item) is Tracer and not (view := view_of(item)).scalar:
        return "numpy" if view.ndim and view.writeable else "unlike a row"
    is_nested = type(item) in (tuple, list, Growing)
    return "nested" if is_nested else "python" if is_python_number(item) else "numpy"


def _is_of_numbers(item: Any, kept: Container[int]) -> bool:
    """Whether nothing can change a nest of lists and tuples, given the objects that are kept."""
    if type(item) is Rows:
        return item.form == "nested" or (item.are_items and item.array.ndim == 1)
    if _form(item) != "nested":
        return scalar_type(item) is not None
    parts = item.parts if type(item) is Growing else item
    return (type(item) is tuple or id(item) not in kept) and all(
        _is_of_numbers(x, kept) for x in parts
    )


class Appending:
    """What one captured loop adds to a list.

    If each step appends as many items, their places follow from the step. Otherwise they must be
    numbers, and the loop carries a count of them.
    """

    def __init__(self, recording: Recording, counts: Sequence[Expr], may_stop: bool) -> None:
        self._recording, self._home, self._counts = recording, recording.block, counts
        self._is_regular = bool(counts) and not (may_stop or recording.symbols.varies(*counts[1:]))
        self._rows: Rows | None = None
        self.count: list[Any] = [0]
        self.start_step()

    def start_step(self) -> None:
        """Begin a run through the body."""
        self._block, self.added = self._recording.block, list[Any]()

    def append(self, item: Any) -> None:
        """As a list's."""
        recording, is_sure = self._recording, self._recording.block is self._block
        self.added = [*self.added, item] if is_sure else []
        self._is_regular &= is_sure
        if self._is_regular:
            return
        if (dtype := scalar_type(item)) is None:
            raise Uncapturable("a loop appends arrays to a list an unknown number of times")
        if self._rows is None:
            steps = 0 if recording.symbols.varies(*self._counts) else index.product(self._counts)
            room = recording.empty(dtype, (index.add(steps, _SPARE_ROOM),), home=self._home)
            self._rows = Rows(tracer_for(recording, room), _form(item))
        table, form = self._rows
        if (view_of(table).dtype, form) != (dtype, _form(item)):
            raise Uncapturable(_UNALIKE)
        table[self.count[0]] = item
        self.count[0] += 1  # The loop sees this change, and traces its body again.

    def end_step(self, kept: Callable[[], Container[int]]) -> Added:
        """What this run appended, given the `id` of each object that outlives it."""
        found = []
        for item in self.added if self._is_regular else ():
            if type(item) is not Tracer and not _is_of_numbers(item, kept()):
                raise Uncapturable(
                    "a loop appends something that is no number or array of one type"
                )
            array = item.given_to(np.array) if type(item) is Growing else item
            view = apply(self._recording, as_view, array)
            found.append((view_of(view), _form(item)))
        return found

    def make_room(self, junction: Junction, steps: Sequence[Added]) -> None:
        """Given what each path through the body appended."""
        if not (self._is_regular and any(steps)):
            return
        views, forms = zip(*(item for added in steps for item in added), strict=True)
        alike = len({*map(form_of, views)}) == len({*map(len, steps)}) == len({*forms}) == 1
        if not alike or junction.is_inner(*views[0].shape):
            raise Uncapturable(_UNALIKE)
        length = index.multiply(
            index.product(map(self._recording.count, self._counts)), len(steps[0])
        )
        room = junction.new_array(replace(views[0], writeable=True), length)
        self._rows = Rows(tracer_for(self._recording, room), forms[0])

    def moves(self, added: Added, taken: Sequence[Any]) -> Iterator[Move]:
        """What keeps the items of one path, after some steps were `taken`."""
        if self._rows and self._is_regular:
            for place, (item, _) in enumerate(added):
                step = index.flat(map(as_size, taken), self._counts)
                at = index.add(index.multiply(step, len(added)), place)
                row = sliced(
                    self._recording, view_of(self._rows.array), number(self._recording.symbols, at)
                )
                yield index.TRUE, row, item

    def rows(self) -> list[Rows]:
        """All that was appended, once the loop has been recorded."""
        if self._rows is None or self._is_regular:
            return [self._rows] if self._rows else []
        return [self._rows._replace(array=self._rows.array[: self.count[0]])]


class Growing(Holder):
    """The stand-in for such a list. While the loop runs, only its last item can be read."""

    __slots__ = ("_last", "_recording", "_site", "appending", "block", "parts")
    is_tracer = True

    def __init__(self, recording: Recording, items: list[Any], site: Hashable) -> None:
        self._recording, self._last, self._site = recording, items[-1:], site
        self.parts = list(items)
        """Items and Rows."""
        self.appending: Appending | None = None
        self.block = recording.block

    def held(self) -> Iterable[Any]:
        return self._last, self.parts, self.appending and self.appending.count

    def refuse(self, *_: Any) -> NoReturn:
        """Have the loop unrolled, so that the list is a real one."""
        raise Uncapturable("Python needs the items of a list that a loop appends to", self._site)

    __class__ = property(lambda _: list)
    __getattr__ = __iter__ = __setitem__ = __delitem__ = __reversed__ = __contains__ = refuse
    __eq__ = __add__ = __radd__ = __iadd__ = __mul__ = __rmul__ = __repr__ = __len__ = refuse

    def append(self, item: Any) -> None:
        """As a list's."""
        if not self.appending and self._recording.block is not self.block:
            self.refuse()
        (self.appending or self.parts).append(item)
        self._last[:] = [item] if self._last or not self.appending else []

    def __getitem__(self, place: Any) -> Any:
        latest = self._last or (self.appending.added if self.appending else [])
        if type(place) is int and place == -1 and latest:
            return latest[-1]
        is_whole = type(place) is slice and place.start is None and place.stop is None
        if is_whole and type(place.step) is int and place.step == -1 and not self.appending:
            parts = [p._replace(array=p.array[::-1]) if type(p) is Rows else p for p in self.parts]
            backwards = Growing(self._recording, [], self._site)
            backwards.parts += parts[::-1]
            return backwards
        if [*map(type, self.parts)] != [Rows] or self.appending or not is_integer(place):
            self.refuse()
        array, form = rows = self.parts[0]
        if not rows.are_items:
            self.refuse()
        return array[place].item() if form == "python" else array[place]

    def length(self) -> Any:
        """`len`, which may be symbolic."""
        if self.appending:
            self.refuse()
        return sum(part.array.shape[0] if type(part) is Rows else 1 for part in self.parts)

    def given_to(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """A NumPy function's result, with this list as its first argument."""
        traced, symbols, length = (
            partial(call, self._recording),
            self._recording.symbols,
            self.length(),
        )
        rows = [p.array if type(p) is Rows else traced(np.array, [p]) for p in self.parts]
        whole = traced(np.array, traced(np.concatenate, rows), order="C")
        # Rows that turn out to be none have no say in the type or the shape.
        items = [row for row, part in zip(rows, self.parts, strict=True) if type(part) is not Rows]
        if (whole.dtype, whole.ndim) not in [(x.dtype, x.ndim) for x in items or [np.array([])]]:
            for row in rows:
                symbols.expect_at_least(view_of(row).shape[0], 1)
        if function in map(named_function, _OF_ARRAYS.split()):
            result = traced(function, whole, *args, **options)
            is_narrowed = result.dtype.kind in "iu" and not np.can_cast(whole.dtype, result.dtype)
            if is_narrowed and function in (np.array, np.asarray):  # An item must fit, in a list.
                fits = (abs(result - whole) < 1).all()
                symbols.require(self._recording.number_in(view_of(fits)))
            return result
        symbols.expect_at_least(as_size(length), 1)
        if function is np.stack and len(args) + len(options) <= 1 and {*options} <= {"axis"}:
            axis = (*args, *options.values(), 0)[0]
        elif function is np.vstack and whole.ndim == 2 and not (args or options):
            axis = 0
        else:
            self.refuse()
        # Unlike `array`, these keep the order in memory that the items have.
        rows = [p.array if type(p) is Rows else traced(np.expand_dims, p, 0) for p in self.parts]
        return np.concatenate([np.moveaxis(each, 0, axis) for each in rows], axis)
