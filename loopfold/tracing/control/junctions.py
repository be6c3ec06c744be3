"""Where paths meet: after a branch, and at the top of a loop.

Each path brings a value for each place. A Slot is the memory that holds any of them: a cell for a
number, a buffer for an array that a path made, and a tag that says which kind it was. An array that
existed before needs only the tag, so it keeps its identity and its views.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from loopfold.adt import Const, DType, Expr
from loopfold.adt.index import TRUE
from loopfold.adt.intervals import Interval, hull
from loopfold.tracing.containers import items_of, rebuilt
from loopfold.tracing.control.either import Either, any_of, cases_of, chosen, either, kind_of
from loopfold.tracing.control.places import UNBOUND, Place, Snapshot, inner_values
from loopfold.tracing.formulas import op
from loopfold.tracing.layouts import is_dense, moving_axes, order_of
from loopfold.tracing.operations import Assign, Block, Branch
from loopfold.tracing.python_arithmetic import WIDE, both
from loopfold.tracing.recording import Loan, Recording
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.symbolic_numbers import Number, expression
from loopfold.tracing.tracer import Picked, Tracer, tracer_for, view_of
from loopfold.tracing.views import UNKNOWN_LENGTH, Buffer, View

Key = tuple[Any, ...]
Move = tuple[Expr, View, View]
"""A condition, an array to fill, and the array to fill it from."""
_MOST_KINDS = 6
_COUNTER, _SMALL_STEP, _FAR_COUNT = Interval(-(2**52), 2**52 - 1), 256, 3 * 2**51
"""No loop runs for long enough to take a counter much past these ends in such steps."""


class Junction:
    """The slots of one branch or one loop."""

    def __init__(
        self,
        recording: Recording,
        before: Snapshot,
        site: Hashable = None,
        in_place: bool = True,
    ) -> None:
        self.recording, self.site, self.in_place = recording, site, in_place
        self.home, self._birth, self._before = recording.block, next(recording.clock), before
        self._stand_ins = len(recording.stand_ins)
        self.slots: dict[Place, Slot] = {}
        self.buffers: set[Buffer] = set()
        self._moved: list[tuple[Buffer, Buffer]] = []

    def slot(self, place: Place) -> "Slot":
        """The slot of a place."""
        return self.slots.setdefault(place, Slot(self, place.name))

    def is_inner(self, *exprs: Expr) -> bool:
        """Whether any of these numbers means nothing outside."""
        symbols = self.recording.symbols
        return any(part.birth > self._birth for e in exprs for part in symbols.varying_in(e))

    def outlives(self, value: Any) -> bool:
        """Whether a value is as good outside as inside."""
        if type(value) is Number:
            return not self.is_inner(expression(value))
        if type(value) in (Tracer, Picked):
            view = view_of(value)
            is_old = type(view) is View and view.buffer.birth < self._birth
            return is_old and not self.is_inner(*view.shape, *(view.index_map or ()))
        if type(value) is Either:
            return all(not self.is_inner(c) and self.outlives(v) for c, v in cases_of(value))
        if kind_of(value)[0] == "items" or type(value) is slice:
            return all(map(self.outlives, inner_values(value) or ()))
        is_shared = any(value is each for each in self.recording.flow.shared)
        return is_shared or id(value) in self._before.objects or inner_values(value) is None

    def makes_anew(self, view: View) -> bool:
        """Whether each step of a loop makes another object for this view."""
        return bool(self.site) and view in islice(self.recording.stand_ins, self._stand_ins, None)

    def key(self, value: Any) -> Key:
        """What kind of value this is, to a slot."""
        kind = kind_of(value)
        if kind[0] in ("number", "scalar", "items") or self.outlives(value):
            return kind
        if type(value) is Tracer:
            if self.is_inner(*view_of(value).shape):
                raise Uncapturable("an array whose shape changes from step to step is kept")
            return form_of(view_of(value))
        if type(value) in (list, dict):
            return "items", type(value), tuple(value) if type(value) is dict else len(value)
        if hasattr(type(value), "refuse"):
            value.refuse()
        reason = f"a new {value.__class__.__name__} is kept from a loop or a branch"
        raise Uncapturable(UNKNOWN_LENGTH if type(value) is Picked else reason)

    def arrive(self, values: Mapping[Place, Any], moves: Iterable[Move] = ()) -> None:
        """End the present path by filling the slots."""
        recording, moves, seen = self.recording, list(moves), set[int]()
        for place, value in values.items():
            self.slots[place].write(value, TRUE, moves, seen)
        takers: dict[Buffer, View] = {}
        for _, target, source in (move for move in moves if not move[2].scalar):
            if source.buffer.birth < self._birth:
                recording.borrow(target, source, self.site)
                continue
            self._moved.append((target.buffer, source.buffer))
            if (other := takers.setdefault(source.buffer, target)) is not target:
                recording.borrow(target, other, self.site)
            order = order_of(source.strides)
            if source.index_map and not is_dense(recording.symbols, source, order):
                recording.borrow(target, target, self.site)  # It lacks the gaps.
        staged = [  # One slot may be filled from another, which is filled too.
            (condition, target, recording.copy(source) if source.buffer in self.buffers else source)
            for condition, target, source in moves
            if not source.same_elements(target)
        ]
        for condition, target, source in staged:
            block = recording.block
            if condition is not TRUE:
                recording.record(Branch(condition, recording.open(condition), Block()), block)
            recording.move(source, target)
            target.buffer.contents = object()
            recording.move_to(block)

    def join(self, condition: Expr, arms: Sequence[tuple[Expr, Block, dict[Place, Any]]]) -> None:
        """Record a branch, and give each place what the arm that was taken left there."""
        recording = self.recording
        places = dict.fromkeys(place for _, _, changes in arms for place in changes)
        ends = [
            {p: changes[p] if p in changes else p.get() for p in places} for _, _, changes in arms
        ]
        inner = [p for p in places if not all(self.outlives(values[p]) for values in ends)]
        for step in (self._admit, self.arrive):
            for (_, block, _), values in zip(arms, ends, strict=True):
                recording.move_to(block)
                step({place: values[place] for place in inner})
        recording.move_to(self.home)
        self.pass_on_loans()
        recording.record(Branch(condition, arms[0][1], arms[1][1]))
        for place in places:
            cases = [(fact, values[place]) for (fact, _, _), values in zip(arms, ends, strict=True)]
            place.set(self.slots[place].read() if place in inner else either(recording, cases))

    def _admit(self, values: Mapping[Place, Any]) -> None:
        for place, value in values.items():
            self.slot(place).admit(value)

    def is_passed_on(self, buffer: Buffer) -> bool:
        """Whether a step may leave what a slot's buffer held in that slot, or in another."""
        lenders, size = {source for _, source in self._moved}, 0
        while size != (size := len(lenders)):  # It may go by way of the slots of inner loops.
            lenders |= {loan.base for loan in self.recording.loans if loan.copy in lenders}
        return buffer in lenders

    def pass_on_loans(self) -> None:
        """A slot shares memory with whatever the arrays that filled it did."""
        loans = self.recording.loans
        for target, source in self._moved * len(self.buffers):
            others = {
                base if copy is source else copy: site
                for copy, base, site in loans
                if source in (copy, base)
            }
            new = (Loan(target, other, site or self.site) for other, site in others.items())
            loans += [loan for loan in new if loan not in loans and (loan.base is not target)]

    def is_outer(self, buffer: Buffer) -> bool:
        """Whether a buffer lasts from one step to the next."""
        return buffer in self.buffers or buffer.birth < self._birth

    def new_array(self, like: View, *leading: Expr) -> View:
        """A buffer for the arrays that paths bring."""
        order = (*range(len(leading)), *(n + len(leading) for n in order_of(like.strides)))
        view = self.recording.empty(like.dtype, (*leading, *like.shape), order, self.home)
        view.buffer.written = True
        self.buffers.add(view.buffer)
        return replace(view, writeable=like.writeable)


def form_of(view: View) -> Key:
    """Equal for arrays that one buffer can hold."""
    order = tuple(axis for axis in order_of(view.strides) if axis in moving_axes(view.shape))
    return "new array", view.dtype, view.shape, order, view.writeable, view.scalar


class Slot:
    """What one place may hold."""

    def __init__(self, junction: Junction, name: str) -> None:
        self._junction, self._recording, self._name = junction, junction.recording, name
        self._options: dict[Key, Any] = {}
        """For each kind of value, an example of it and where it is kept."""
        self._cells: dict[DType | None, View] = {}
        """The tag is under None."""
        self._range: Interval | None = None

    def resolved(self, key: Key) -> Key:
        """A loop that makes new arrays starts from a copy, and so needs only one body."""
        if key[0] == "array" and not self._junction.in_place:
            form = form_of(view_of(self._options[key][0]))
            return form if form in self._options else key
        return key

    def keys(self) -> list[Key]:
        """The kinds that it holds."""
        return [key for key in self._options if self.resolved(key) == key]

    def layout(self) -> Hashable:
        """All that the code which reads it relies on."""
        inner = (s for key, (_, kept) in self._options.items() if key[0] == "items" for s in kept)
        return tuple(self.keys()), self._range, *(slot.layout() for slot in inner)

    @property
    def splits(self) -> bool:
        """Whether a loop's body is better traced once for each kind."""
        kinds = [key[0] for key in self.keys() if self._options[key][0] is not UNBOUND]
        return len(kinds) > 1 and not {*kinds} <= {"number", "scalar"}

    def admit(self, value: Any) -> list[Key]:
        """Make room for a value, and give the kinds that it may be."""
        keys = []
        for _, each in cases_of(value):
            keys.append(key := self._junction.key(each))
            items = (items_of(each) or ()) if key[0] == "items" else None
            if key not in self._options:
                example = each if items is None else rebuilt(each, items)
                self._options[key] = example, self._room_for(key, each)
            if key[0] == "array" and (
                each is not self._options[key][0] or self._junction.makes_anew(view_of(each))
            ):
                self._recording.lookalikes[key] = self._junction.site
            if key == ("number", DType.I64):
                self._widen(self._recording.symbols.range_of(expression(each)).wrapped(DType.I64))
            for place, item in enumerate(items or ()):
                self._options[key][1][place].admit(item)
        if len(self.keys()) > _MOST_KINDS:
            raise Uncapturable(f"the type, shape or identity of {self._name} keeps changing")
        if len(self.keys()) > 1:
            self._cell(None)
        return keys

    def _room_for(self, key: Key, value: Any) -> Any:
        match key:
            case "number" | "scalar", dtype:
                return self._cell(dtype)
            case "new array", *_:
                return replace(self._junction.new_array(view_of(value)), scalar=key[-1])
            case "items", *_:
                return [Slot(self._junction, self._name) for _ in value]
        return None

    def _cell(self, dtype: DType | None) -> View:
        if dtype not in self._cells:
            home, name = self._junction.home, self._name if dtype else f"{self._name}_kind"
            cell = self._recording.cell(dtype or DType.I8, name, home, self._junction.site)
            cell.buffer.written = True
            self._recording.record(Assign(cell, (), lambda _: Const(0, cell.dtype)), home)
            self._cells[dtype] = cell
        return self._cells[dtype]

    def _widen(self, more: Interval) -> None:
        """In a loop, an integer that does more than count may be anything, and is checked."""
        now = self._range
        if self._junction.site is None:
            self._range = hull([*more, *(now or more)])
        elif now is None:
            self._range = hull([*more, *_COUNTER]) if more.magnitude < _FAR_COUNT else WIDE
        elif more.low < now.low - _SMALL_STEP or more.high > now.high + _SMALL_STEP:
            self._range = WIDE

    def write(self, value: Any, condition: Expr, moves: list[Move], seen: set[int]) -> None:
        """Store a value that was admitted. The copying of arrays is left to the junction."""
        recording, by_cell = self._recording, dict[DType | None, list[tuple[Expr, Any]]]()
        by_slot: dict[Slot, list[tuple[Expr, Any]]] = {}
        for own, each in cases_of(value):
            key = self.resolved(self._junction.key(each))
            kept, when = self._options[key][1], both(condition, own)
            if None in self._cells:
                tag = DType.I8.numpy.type(list(self._options).index(key))
                by_cell.setdefault(None, []).append((own, tag))
            if key == ("number", DType.I64) and self._range is WIDE:
                with recording.symbols.assuming(when):
                    if not recording.symbols.expect_within(expression(each), WIDE):
                        raise Uncapturable(f"{self._name} is an integer too large for a kernel")
            if key[0] in ("number", "scalar"):
                by_cell.setdefault(key[1], []).append((own, each))
            elif key[0] == "new array":
                moves.append((when, kept, view_of(each)))
            elif key[0] == "items":
                if type(each) in (list, dict) and id(each) in seen:
                    raise Uncapturable(f"a new {type(each).__name__} is kept under two names")
                seen.add(id(each))
                for slot, item in zip(kept, items_of(each) or (), strict=True):
                    by_slot.setdefault(slot, []).append((own, item))
        for slot, items in by_slot.items():  # Two lists of one length share their slots.
            slot.write(either(recording, items), both(condition, any_of(items)), moves, seen)
        for dtype, cases in by_cell.items():
            reads, element = chosen(cases, self._cells[dtype].dtype)
            recording.record(Assign(self._cells[dtype], tuple(reads), element))

    def cases(self, copied: bool = False) -> dict[Key, tuple[Expr, Any]]:
        """Each kind's condition and value. At the top of a loop the cells are `copied`."""
        recording, cells = self._recording, dict(self._cells)
        for dtype, cell in self._cells.items() if copied else ():
            cells[dtype] = recording.cell(cell.dtype, "s", site=self._junction.site)
            recording.record(Assign(cells[dtype], (cell,), cell.at))
        if self._range and ("scalar", DType.I64) not in self._options:
            recording.symbols.ranges[cells[DType.I64].at(())] = self._range
        found = {}
        for key in self.keys():
            value, kept = self._options[key]
            match key:
                case "number", dtype:
                    value = Number(recording.symbols, cells[dtype].at(()))
                case "scalar", dtype:
                    value = tracer_for(recording, cells[dtype])
                case "new array", *_:
                    value = tracer_for(recording, kept)
                case "items", *_:
                    value = rebuilt(value, [slot.read(copied) for slot in kept])
            tag = list(self._options).index(key)
            found[key] = op("equal", cells[None].at(()), tag) if None in cells else TRUE, value
        return found

    def read(self, copied: bool = False, among: Iterable[Key] | None = None) -> Any:
        """What it holds, which may be known to be `among` some kinds."""
        cases = self.cases(copied)
        keys = cases if among is None else dict.fromkeys(map(self.resolved, among))
        return either(self._recording, [cases[key] for key in keys])
