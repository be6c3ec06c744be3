"""Random programs: chains of maps, reductions and in-place updates, written as text and parsed.

Each is valid for every input, ends, reads nothing uninitialised and writes all of each Out tensor.
On whole inputs its float sums are exact, so that regrouping one changes no bit.
"""

from collections.abc import Sequence
from itertools import count
from math import inf
from random import Random

from loopfold.adt import Program
from loopfold.adt.refusal import accepted
from loopfold.testing.choices import Choices
from loopfold.testing.expression_generator import (
    Array,
    ExpressionWriter,
    Extent,
    Loop,
    Term,
    ordinal,
)
from loopfold.translators.text import parse

DTYPES = ("f32", "i32", "f64", "i64", "f32", "i8", "u8")
_LARGEST_SUMMAND = 2**14  # A few hundred of these add up exactly in an f32.
_LARGEST_F16_SUMMAND = 5
_MOST_SUMMANDS = 400


def random_program(
    random: Random, *, max_stages: int = 4, dtypes: Sequence[str] = DTYPES, symbolic: bool = True
) -> Program:
    """What `programs` draws, from a seeded `random.Random` and without Hypothesis."""
    return write_program(Choices(random.randrange), max_stages, dtypes, symbolic)


def write_program(
    choose: Choices, max_stages: int, dtypes: Sequence[str], symbolic: bool
) -> Program:
    """The program that a sequence of choices stands for."""
    if max_stages < 1 or not dtypes or "bool" in dtypes:
        raise ValueError("a random program needs a stage, and numeric types to compute in")
    return accepted(parse(_ProgramWriter(choose, dtypes, symbolic).text(max_stages)))


def _under(headers: Sequence[str], body: Sequence[str]) -> list[str]:
    lines = list(body)
    for header in reversed(headers):
        lines = [header, *(f"    {line}" for line in lines)]
    return lines


def _header(loop: Loop) -> str:
    return f"for {loop.name} in range({loop.lowest}, {loop.extent}):"


class _ProgramWriter:
    def __init__(self, choose: Choices, dtypes: Sequence[str], symbolic: bool) -> None:
        self._choose, self._write = choose, ExpressionWriter(choose, dtypes)
        symbols = ["N", "M"] if symbolic else []
        self._extents = [
            Extent(symbol, 0)
            if symbol and choose.one_in(2)
            else Extent("", choose.among([2, 4, 3, 6, 5, 8, 1]))
            for symbol in symbols or ["", ""]
        ]
        self._made: list[Array] = []
        self._suffix = ""
        self._counters = (f"n{number}" for number in count())

    def text(self, max_stages: int) -> str:
        """The whole program."""
        body: list[str] = []
        stages = [self._map, self._map, self._map, self._reduction, self._reduction, self._update]
        reuse_names = self._choose.one_in(6)
        for number in range(self._choose.among([*range(1, max_stages + 1), max_stages])):
            # From the ninth stage on, `i8` and `i16` would be types.
            self._suffix = "" if reuse_names else str(number) if number < 8 else f"_{number}"
            body += self._sort() if self._choose.one_in(40) else self._choose.among(stages)()
        for array in self._made:
            if array is self._made[-1] or self._choose.one_in(8) == array.is_read:
                array.role = "Out"
        return "\n".join(self._function(body))

    def _function(self, body: list[str]) -> list[str]:
        arrays = [*self._write.inputs, *self._made]
        used = {extent.symbol for array in arrays for extent in array.shape}
        used |= {extent.symbol for extent in self._extents if extent.symbol in "".join(body)}
        for symbol in sorted(used - {e.symbol for a in self._write.inputs for e in a.shape} - {""}):
            arrays.append(self._write.new_input("i32", [Extent(symbol, 0)]))  # It gives the size.
        params = [
            f"{a.name}: {a.annotation if a.role == 'in' else f'{a.role}[{a.annotation}]'}"
            for a in arrays
            if a.role != "temporary"
        ]
        assumes = [f"assert {symbol} >= 1" for symbol in sorted(self._write.positive)]
        allocs = [f"{a.name} = empty({a.annotation})" for a in arrays if a.role == "temporary"]
        return _under([f"def f({', '.join(params)}):"], [*assumes, *allocs, *body])

    def _new(self, shape: Sequence[Extent], dtype: str | None = None) -> Array:
        array = Array(f"T{len(self._made)}", dtype or self._write.dtype(), (*shape,), "temporary")
        self._made.append(array)
        return array

    def _producer(self) -> Array | None:
        """The tensor that the next stage consumes: as a rule the newest."""
        if not self._write.readable or self._choose.one_in(8):
            return None
        return self._write.readable[-1]

    def _domain(self, producer: Array | None) -> list[Extent]:
        """Extents to loop over, which as a rule are the producer's, or leave it a halo."""
        if producer is None or not producer.shape:
            rank = self._choose.among([1, 2, 2, 1, 2, 3])
            halo = self._choose.among([0, 0, 1, 2])
            return [self._choose.among(self._extents) + halo * (n == 0) for n in range(rank)]
        shape = [
            e + -1 if e.offset > (not e.symbol) and self._choose.one_in(3) else e
            for e in producer.shape
        ]
        if len(shape) == 1 and self._choose.one_in(3):
            shape.append(self._choose.among(self._extents))
        return self._choose.shuffled(shape) if self._choose.one_in(5) else shape

    def _loops(self, extents: Sequence[Extent]) -> list[Loop]:
        return [Loop(f"{'ijkl'[n]}{self._suffix}", extent) for n, extent in enumerate(extents)]

    def _map(self) -> list[str]:
        producer = self._producer()
        loops = self._loops(self._domain(producer))
        shape, indices = [loop.extent for loop in loops], [loop.name for loop in loops]
        match self._choose.below(12):
            case 9:
                shape, indices = shape[::-1], indices[::-1]
            case 10:
                indices[0] = f"{shape[0] + -1} - {indices[0]}"
            case 11 if len(shape) < 3:
                shape, indices = [Extent("", 1), *shape], ["0", *indices]
        cond = self._write.condition(loops) if self._choose.one_in(4) else None
        targets: list[Array] = []
        body: list[str] = []
        for _ in range(self._choose.among([1, 1, 1, 2, 2, 3])):
            target = self._new(shape)
            first = None
            if targets and not self._choose.one_in(4):
                first = self._write.element(target.dtype, targets[-1], indices)
            elif producer is not None:
                first = self._write.load(target.dtype, loops, producer)
            body += self._define(target, indices, loops, first, cond)
            targets.append(target)
        self._write.readable += targets
        return _under([_header(loop) for loop in loops], body)

    def _define(
        self,
        target: Array,
        indices: Sequence[str],
        loops: Sequence[Loop],
        first: Term | None,
        cond: str | None,
    ) -> list[str]:
        """Statements that give one element its value."""
        value, lines = self._write.value(target.dtype, loops, first), []
        if self._choose.one_in(10):
            local = f"x{target.name[1:]}"
            lines = [f"{local} = {value.code}"]
            value = self._write.value(target.dtype, loops, Term(local, value.bound))
        elif self._choose.one_in(14):
            local = f"x{target.name[1:]}"
            doubling = self._while(
                3, f"{ordinal(local, target.dtype)} < 3", [f"{local} = {local} * 2 + 1"]
            )
            lines, value = [f"{local} = {value.code}", *doubling], Term(local, value.bound * 8 + 7)
        target.bound, store = value.bound, f"{target.at(indices)} = {value.code}"
        if cond is None:
            return [*lines, store]
        other = self._write.value(target.dtype, loops)
        target.bound = max(value.bound, other.bound)
        otherwise = _under(["else:"], [f"{target.at(indices)} = {other.code}"])
        return [*lines, *_under([f"if {cond}:"], [store]), *otherwise]

    def _while(self, most: int, cond: str, body: Sequence[str]) -> list[str]:
        """A While of at most so many trips."""
        n = next(self._counters)
        return [f"{n} = 0", *_under([f"while {n} < {most} and ({cond}):"], [*body, f"{n} += 1"])]

    def _reduction(self) -> list[str]:
        producer = self._producer()
        extents = self._domain(producer)
        if len(extents) == 1 and not self._choose.one_in(3):
            extents.append(self._choose.among(self._extents))
        loops = self._loops(extents)
        inner = self._choose.shuffled(loops[::-1])[: 2 if self._choose.one_in(6) else 1]
        if not self._choose.one_in(3):
            return self._reduce(producer, loops, inner)
        # Two nests that reduce the same elements, as a mean and a variance do.
        source = self._write.new_input(self._write.dtype(), extents)
        renamed = {loop: Loop(f"{loop.name}b", loop.extent) for loop in loops}
        lines = self._reduce(source, loops, inner, aligned=True)
        second = [renamed[loop] for loop in inner]
        return lines + self._reduce(source, [*renamed.values()], second, aligned=True)

    def _reduce(
        self, producer: Array | None, loops: list[Loop], inner: list[Loop], aligned: bool = False
    ) -> list[str]:
        outer = [loop for loop in loops if loop not in inner]
        target = self._new([loop.extent for loop in outer])
        element = target.at([loop.name for loop in outer])
        most = _LARGEST_SUMMAND if target.dtype[0] in "fc" else inf
        most = _LARGEST_F16_SUMMAND if target.dtype == "f16" else most
        first = None
        if producer and aligned:
            first = self._write.element(target.dtype, producer, [loop.name for loop in loops])
        elif producer and producer.bound <= most:
            first = self._write.load(target.dtype, loops, producer)
        term = self._write.value(target.dtype, loops, first, most)
        combiners = ["{} + {}", "{} + {}", "{} + {}", "maximum({}, {})", "minimum({}, {})"]
        combiners[3:] = ["{} - {}"] if target.dtype[0] == "c" else combiners[3:]
        combiners += ["{} * {}", "{} ^ {}"] * (most == inf)
        combiner = self._choose.among(combiners if term.bound <= most else combiners[3:])
        start = self._choose.among([0, 0, 1, 3])
        target.bound = inf if combiner[3] in "*^" else (term.bound + 3) * _MOST_SUMMANDS
        headers = [_header(loop) for loop in inner]
        if outer and outer[-1].extent == inner[0].extent and self._choose.one_in(3):
            headers[0] = self._triangular(inner[0], outer[-1])
        headers += [f"if {self._write.condition(loops)}:"] if self._choose.one_in(6) else []
        initial = f"{element} = {start}"
        update = _under(headers, [f"{element} = {combiner.format(element, term.code)}"])
        self._write.readable.append(target)
        around = [_header(loop) for loop in outer]
        if self._choose.one_in(4):
            return [*_under(around, [initial]), *_under(around, update)]
        return _under(around, [initial, *update])

    def _triangular(self, loop: Loop, outer: Loop) -> str:
        spans = [f"{outer.name} + 1", outer.name, f"{outer.name}, {loop.extent}"]
        return f"for {loop.name} in range({self._choose.among(spans)}):"

    def _update(self) -> list[str]:
        writable = [array for array in reversed(self._write.readable) if array.shape]
        if writable and not self._choose.one_in(3):
            target = self._choose.among(writable)
            target.role = "InOut" if target.role == "in" else target.role
        else:
            target = self._write.new_input(self._write.dtype(), self._domain(None), "InOut")
        loops = self._loops(target.shape)
        for n, loop in enumerate(loops):
            lowest, short = self._choose.among([(0, 0), (1, 0), (0, 0), (0, 1), (1, 1)])
            loops[n] = Loop(loop.name, loop.extent + -short, lowest)
        headers = [_header(loop) for loop in loops]
        if len(loops) > 1 and loops[0].extent == loops[1].extent and self._choose.one_in(2):
            loops[1] = Loop(loops[1].name, loops[1].extent)
            headers[1] = self._triangular(loops[1], loops[0])
        repeated = self._choose.one_in(3)
        element, body = target.at([loop.name for loop in loops]), []
        cond = [f"if {self._write.condition(loops)}:"] if self._choose.one_in(3) else []
        target.bound = inf
        for _ in range(self._choose.among([1, 1, 2])):
            first = (
                self._write.load(target.dtype, loops, target) if self._choose.one_in(2) else None
            )
            value = self._write.value(target.dtype, loops, first)
            # Under a time loop a sum would be a reduction, of terms that may not add up exactly.
            forms = ["{0} += {1}", "{0} = {1}", "{0} -= {1}", "{0} *= {1}"]
            form = self._choose.among(["{0} = ({1}) - {0}"] if repeated else forms)
            body += _under(cond, [form.format(element, value.code)])
        nest = _under(headers, body)
        if repeated and self._choose.one_in(2):
            return self._while(2, f"{self._write.load(target.dtype, [], target).code} != 1", nest)
        return _under([f"for t{self._suffix} in range(2):"] * repeated, nest)

    def _sort(self) -> list[str]:
        source = self._producer()
        if source is None or not source.shape:
            source = self._write.new_input(self._write.dtype(), self._domain(None))
        target = self._new(source.shape, source.dtype)
        source.is_read, target.bound = True, source.bound
        self._write.readable.append(target)
        return [f'call("sort", [{source.name}], [{target.name}])']
