"""Loads and stores: one element, a run of neighbours, a short stride, or anywhere at all."""

from dataclasses import dataclass
from typing import NamedTuple

from loopfold.adt import DType
from loopfold.backends.llvm.builder import Function, Value, constant, constants, suffix, type_name
from loopfold.backends.llvm.linear import Linear, Operand
from loopfold.backends.llvm.operators import apply, convert
from loopfold.translators.lowering.scratch import LINE_BYTES
from loopfold.translators.lowering.streams import LONGEST_SHUFFLED_STRIDE


class Lanes(NamedTuple):
    """The iterations that run together. Outside a vector loop there is one.

    No code runs under a mask unless some lane is on, so an address that all lanes share is valid.
    """

    width: int = 1
    mask: Value | None = None
    first: int = 0
    """How many are on, if the mask is known to leave out only the last."""

    def only(self, f: Function, condition: Value) -> "Lanes":
        """Those in which a condition holds."""
        condition = f.spread(condition, self.width)
        return Lanes(
            self.width, apply(f, "and", [self.mask, condition]) if self.mask else condition
        )


SCALAR = Lanes()


@dataclass(frozen=True, slots=True)
class Buffer:
    """The memory of a tensor."""

    pointer: str
    dtype: DType
    lanes: Lanes = SCALAR
    """Where it was allocated. Each of those lanes has a copy, and the copies are interleaved."""
    own_length: int = 0
    """Its elements, if it lies in this function's frame. No other thread then sees it."""
    streams: Value | None = None
    """Whether stores should bypass the caches, for an output of which that may be true."""


def stored_type(dtype: DType) -> DType:
    """The type in memory, where a boolean is a byte."""
    return DType.U8 if dtype is DType.BOOL else dtype


def load(f: Function, buffer: Buffer, offset: Operand, lanes: Lanes) -> Value:
    """The elements at an offset: a scalar where the lanes share it."""
    count, dtype = lanes.width, stored_type(buffer.dtype)
    if not isinstance(offset, Linear) or not -1 <= offset.step <= LONGEST_SHUFFLED_STRIDE:
        vector, places = type_name(dtype, count), _addresses(f, buffer, offset, count)
        name = f"llvm.masked.gather.{suffix(dtype, count)}.v{count}p0"
        zero = constant(0, dtype, count)
        value = Value(f.call(vector, name, places, "i32 1", _mask(lanes), zero), dtype, count)
    elif offset.step == 0:
        value = _load_run(f, buffer, offset, SCALAR)
    elif offset.step == 1:
        value = _load_run(f, buffer, offset, lanes)
    elif offset.step == -1:
        value = _reversed(f, _load_run(f, buffer, *_from_last_lane(f, offset, lanes)))
    else:
        value = _load_strided(f, buffer, offset, lanes)
    return convert(f, value, DType.BOOL) if buffer.dtype is DType.BOOL else value


def store(f: Function, buffer: Buffer, offset: Operand, value: Value, lanes: Lanes) -> None:
    """Write the lanes that are on."""
    count = lanes.width
    value = f.spread(convert(f, value, DType.U8) if value.dtype is DType.BOOL else value, count)
    if isinstance(offset, Linear) and (count == 1 or offset.step == 1):
        _store_run(f, buffer, offset, value, lanes)
    elif isinstance(offset, Linear) and offset.step == -1:
        start, backwards = _from_last_lane(f, offset, lanes)
        _store_run(f, buffer, start, _reversed(f, value), backwards)
    elif isinstance(offset, Linear) and 1 < offset.step <= LONGEST_SHUFFLED_STRIDE:
        for start, owners in _runs(offset, count):
            picks = [count if lane is None else lane for lane in owners]
            run = Lanes(count, f.shuffle(_mask(lanes), picks))
            _store_run(f, buffer, start, f.shuffle(value, picks), run)
    else:
        name = f"llvm.masked.scatter.{suffix(value.dtype, count)}.v{count}p0"
        f.call("void", name, value, _addresses(f, buffer, offset, count), "i32 1", _mask(lanes))


def update_atomically(f: Function, buffer: Buffer, update: str, value: Value) -> None:
    """Fold a value into a tensor of rank 0, as other threads may be doing."""
    stored = convert(f, value, stored_type(buffer.dtype))
    f.emit(f"atomicrmw {update} ptr {buffer.pointer}, {stored} monotonic")


def prefetch(f: Function, buffer: Buffer, start: Linear, count: int) -> None:
    """Start bringing a run of elements into the cache. Any address is allowed."""
    for skipped in range(0, count, LINE_BYTES // buffer.dtype.itemsize):
        place = _address(f, buffer, start.plus(Linear({}, skipped)))
        f.call("void", "llvm.prefetch.p0", place, "i32 0", "i32 3", "i32 1")


def first_lanes(count: int) -> Lanes:
    """This many lanes, in a vector whose length is a power of two."""
    padded = 1 << (count - 1).bit_length()
    on = [lane < count for lane in range(padded)]
    return Lanes(padded) if all(on) else Lanes(padded, constants(on, DType.BOOL), count)


def _load_run(f: Function, buffer: Buffer, start: Linear, lanes: Lanes) -> Value:
    dtype, count = stored_type(buffer.dtype), lanes.width
    vector, place = type_name(dtype, count), _address(f, buffer, start)
    if lanes.mask is None or _lies_in_frame(buffer, start, count):
        return f.value(f"load {vector}, {place}, align 1", dtype, count)
    if first := lanes.first:
        short = f.value(f"load {type_name(dtype, first)}, {place}, align 1", dtype, first)
        return f.shuffle(short, [min(lane, first) for lane in range(count)])
    name, zero = f"llvm.masked.load.{suffix(dtype, count)}.p0", constant(0, dtype, count)
    return Value(f.call(vector, name, place, "i32 1", lanes.mask, zero), dtype, count)


def _store_run(f: Function, buffer: Buffer, start: Linear, value: Value, lanes: Lanes) -> None:
    place = _address(f, buffer, start)
    if buffer.streams and lanes.mask is None and value.lanes * value.dtype.itemsize >= LINE_BYTES:
        _stream(f, buffer.streams, place, value)
    elif lanes.mask is None or lanes is buffer.lanes:
        f.do(f"store {value}, {place}, align 1")
    elif _lies_in_frame(buffer, start, lanes.width):
        # Unlike a masked store, this lets LLVM keep the tensor in registers.
        blend = apply(f, "where", [lanes.mask, value, _load_run(f, buffer, start, lanes)])
        f.do(f"store {blend}, {place}, align 1")
    elif lanes.first:  # LLVM cuts this into plain stores, which beat a masked one.
        f.do(f"store {f.shuffle(value, range(lanes.first))}, {place}, align 1")
    else:
        name = f"llvm.masked.store.{suffix(value.dtype, value.lanes)}.p0"
        f.call("void", name, value, place, "i32 1", lanes.mask)


def _stream(f: Function, wanted: Value, place: str, value: Value) -> None:
    """Store whole cache lines without first reading them, which needs an aligned address."""
    bits = f.emit(f"select {wanted}, i64 {LINE_BYTES - 1}, i64 -1")
    misses = f.emit(f"and i64 {f.emit(f'ptrtoint {place} to i64')}, {bits}")
    direct, cached, after = (f.name(hint) for hint in ("direct", "cached", "after"))
    f.do(f"br i1 {f.emit(f'icmp eq i64 {misses}, 0')}, label %{direct}, label %{cached}")
    for block, how in ((direct, f"{LINE_BYTES}, !nontemporal !{{i32 1}}"), (cached, "1")):
        f.begin(block)
        f.do(f"store {value}, {place}, align {how}")
        f.do(f"br label %{after}")
    f.begin(after)


def _load_strided(f: Function, buffer: Buffer, offset: Linear, lanes: Lanes) -> Value:
    """Load the whole span, and pick each lane's element out of it."""
    count = lanes.width
    value = constant(0, stored_type(buffer.dtype), count)
    for start, owners in _runs(offset, count):
        mask = lanes.mask and f.shuffle(lanes.mask, [count if n is None else n for n in owners])
        found = {lane: count + at for at, lane in enumerate(owners) if lane is not None}
        run = _load_run(f, buffer, start, Lanes(count, mask))
        value = f.shuffle(value, [found.get(lane, lane) for lane in range(count)], run)
    return value


def _runs(offset: Linear, count: int) -> list[tuple[Linear, list[int | None]]]:
    """Runs of `count` neighbours that cover a strided access, with the lane that owns each element.

    The last run is moved back to end on the last lane's element.
    """
    step, last = offset.step, offset.step * (count - 1)
    starts = dict.fromkeys(min(start, last + 1 - count) for start in range(0, last + 1, count))
    return [
        (
            Linear(offset.factors, offset.offset + start, 1),
            [None if at % step else at // step for at in range(start, start + count)],
        )
        for start in starts
    ]


def _lies_in_frame(buffer: Buffer, start: Linear, count: int) -> bool:
    return not start.factors and 0 <= start.offset <= buffer.own_length - count


def _from_last_lane(f: Function, offset: Linear, lanes: Lanes) -> tuple[Linear, Lanes]:
    start = Linear(offset.factors, offset.offset - lanes.width + 1, 1)
    return start, Lanes(lanes.width, lanes.mask and _reversed(f, lanes.mask))


def _reversed(f: Function, value: Value) -> Value:
    return f.shuffle(value, range(value.lanes)[::-1])


def _mask(lanes: Lanes) -> Value:
    return lanes.mask or constant(True, DType.BOOL, lanes.width)


def _address(f: Function, buffer: Buffer, offset: Linear) -> str:
    return f"ptr {_moved(f, buffer, f'ptr {buffer.pointer}', offset.first(f))}"


def _addresses(f: Function, buffer: Buffer, offset: Operand, count: int) -> str:
    base = f"ptr {buffer.pointer}"
    if isinstance(offset, Linear):
        base = _address(f, buffer, offset)
        offset = constants([offset.step * lane for lane in range(count)], DType.I64)
    return f"<{count} x ptr> {_moved(f, buffer, base, offset)}"


def _moved(f: Function, buffer: Buffer, base: str, elements: Value) -> str:
    return f.emit(f"getelementptr {type_name(stored_type(buffer.dtype))}, {base}, {elements}")
