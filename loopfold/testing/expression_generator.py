"""Random expressions, as text, that stay inside the tensors that they read."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from loopfold.testing.choices import Choices

LARGEST_WHOLE_INPUT = 4


@dataclass(frozen=True, slots=True)
class Extent:
    """A symbol plus a constant, or a constant alone."""

    symbol: str
    offset: int

    def __add__(self, more: int) -> "Extent":
        return Extent(self.symbol, self.offset + more)

    def __str__(self) -> str:
        if not self.symbol or not self.offset:
            return self.symbol or str(self.offset)
        return f"{self.symbol} {'+' if self.offset > 0 else '-'} {abs(self.offset)}"


@dataclass(frozen=True, slots=True)
class Loop:
    """A variable whose values are at least `lowest` and under `extent`."""

    name: str
    extent: Extent
    lowest: int = 0


@dataclass(slots=True)
class Array:
    """A tensor of the program being written."""

    name: str
    dtype: str
    shape: tuple[Extent, ...]
    role: str
    bound: float = LARGEST_WHOLE_INPUT
    """On whole inputs it holds whole numbers up to this size. Infinite where it may not."""
    is_read: bool = False

    @property
    def annotation(self) -> str:
        """Its type in the text form."""
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]" if self.shape else self.dtype

    def at(self, indices: Sequence[str]) -> str:
        """One of its elements."""
        return f"{self.name}[{', '.join(indices) or '()'}]"


@dataclass(frozen=True, slots=True)
class Term:
    """An expression, with a bound like an Array's."""

    code: str
    bound: float


def ordinal(code: str, dtype: str) -> str:
    """A real number that stands for a value in a comparison."""
    return f"real({code})" if dtype[0] == "c" else code


class ExpressionWriter:
    """Writes expressions, and adds to the program the inputs and assumptions that they need."""

    def __init__(self, choose: Choices, dtypes: Sequence[str]) -> None:
        self.choose, self.dtypes = choose, dtypes
        self.usual_dtype = choose.among(dtypes)
        self.inputs: list[Array] = []
        self.readable: list[Array] = []
        """The tensors that are wholly written by now, newest last."""
        self.positive: set[str] = set()
        """The symbols that must be at least 1."""

    def dtype(self) -> str:
        """The type of a new tensor."""
        return self.choose.among(self.dtypes) if self.choose.one_in(5) else self.usual_dtype

    def new_input(self, dtype: str, shape: Sequence[Extent], role: str = "in") -> Array:
        """A parameter that the caller fills."""
        roomy = tuple(Extent(e.symbol, max(e.offset, 0 if e.symbol else 1)) for e in shape)
        array = Array(f"A{len(self.inputs)}", dtype, roomy, role)
        self.inputs.append(array)
        self.readable.insert(0, array)
        return array

    def value(
        self, dtype: str, loops: Sequence[Loop], first: Term | None = None, most: float = inf
    ) -> Term:
        """An expression of a type, built on `first` if given, from tensors bounded by `most`."""
        term = first or self.load(dtype, loops, self._source(loops, most))
        for _ in range(self.choose.among([0, 1, 1, 2])):
            term = self._extended(term, dtype, loops, most)
        return term

    def load(self, dtype: str, loops: Sequence[Loop], array: Array) -> Term:
        """Some element of a tensor, as `dtype`."""
        unused = self.choose.shuffled(loops) if self.choose.one_in(5) else list(loops)
        guards: list[str] = []
        indices = [self._index(extent, loops, unused, guards) for extent in array.shape]
        term = self.element(dtype, array, indices)
        if guards:
            return Term(f"({term.code} if {' and '.join(guards)} else {dtype}(0))", term.bound)
        return term

    def element(self, dtype: str, array: Array, indices: Sequence[str]) -> Term:
        """The given element of a tensor, as `dtype`."""
        array.is_read = True
        code = array.at(indices)
        if array.dtype[0] == "c" and dtype[0] != "c":
            code = f"{self.choose.among(['real', 'imag'])}({code})"
        if (
            array.dtype[0] in "fc" and dtype[0] not in "fc"
        ):  # That cast is unspecified out of range.
            return Term(f"{dtype}({code} > 0)", 1)
        bound = array.bound if array.dtype[0] != "u" else 2 ** int(array.dtype[1:])
        return Term(code if dtype == array.dtype else f"{dtype}({code})", bound)

    def condition(self, loops: Sequence[Loop]) -> str:
        """A test of loop variables, or of data."""
        form = self.choose.below(7) if loops else 4
        if form in (4, 5):
            array = self._source(loops, inf)
            number = ordinal(self.load(array.dtype, loops, array).code, array.dtype)
            return f"{number} > {self.choose.below(2)}"
        if form == 6:
            joint = self.choose.among(["and", "or"])
            return f"{self.condition(loops[:-1])} {joint} {self.condition(loops[-1:])}"
        loop, other = self.choose.among(loops), self.choose.among(loops)
        if form == 3 and loop is not other:
            return f"{loop.name} {self.choose.among(['<', '<=', '==', '!='])} {other.name}"
        tests = [">= 1", f"< {loop.extent + -1}", "< 2", "== 0", "% 2 == 0", ">= 3"]
        return f"{loop.name} {self.choose.among(tests)}"

    def _source(self, loops: Sequence[Loop], most: float) -> Array:
        known = [array for array in reversed(self.readable) if array.bound <= most]
        if known and not self.choose.one_in(3):
            return self.choose.among(known)
        axes = [loop for loop in loops if not self.choose.one_in(5)][-3:]
        halo = self.choose.among([0, 0, 0, 1, 2])
        return self.new_input(self.dtype(), [loop.extent + halo for loop in axes])

    def _index(
        self, extent: Extent, loops: Sequence[Loop], unused: list[Loop], guards: list[str]
    ) -> str:
        fitting = [
            loop
            for loop in unused
            if loop.extent.symbol == extent.symbol and loop.extent.offset <= extent.offset
        ]
        if not fitting or self.choose.one_in(14):
            return self._stray_index(extent, loops)
        loop = fitting[0]
        unused.remove(loop)
        name, slack = loop.name, extent.offset - loop.extent.offset
        match self.choose.below(14):
            case 11:
                return f"{extent + -1} - {name}"
            case 12:
                guards += [] if loop.lowest else [f"{name} >= 1"]
                return f"{name} - 1"
            case 13:
                return f"{name} // 2"
        return str(Extent(name, self.choose.among([*range(slack + 1), *range(-loop.lowest, 0)])))

    def _stray_index(self, extent: Extent, loops: Sequence[Loop]) -> str:
        """An index for an axis that no loop runs along."""
        if extent.symbol and extent.offset < 1:
            self.positive.add(extent.symbol)
        form = self.choose.below(6) if loops else 0
        if form < 3:
            return str(extent + -1) if form == 2 else "0"
        loop = self.choose.among(loops)
        if form == 5:
            return f"{self.new_input('i64', [loop.extent]).at([loop.name])} % ({extent})"
        if form == 4 and not extent.symbol:
            return f"{loop.name} % {extent}"
        return f"min({loop.name}, {extent + -1})"

    def _extended(self, a: Term, dtype: str, loops: Sequence[Loop], most: float) -> Term:
        form = self.choose.below(12)
        if form < 2:
            sign, number = self.choose.among([("+", 1), ("*", 2), ("-", 3), ("*", 1), ("+", 0)])
            return Term(f"({a.code} {sign} {number})", a.bound * 2 + 3)
        if form in (2, 3) and dtype[0] == "c":
            exact = ["(-{})", "conjugate({})", "({} * 1j)"]
            if form == 3 and most == inf:
                return Term(
                    self.choose.among(["({} / (3 - 1j))", "({} * 0.1)"]).format(a.code), inf
                )
            return Term(self.choose.among(exact).format(a.code), a.bound)
        if form == 2:
            return Term(self.choose.among(["(-{})", "abs({})"]).format(a.code), a.bound)
        if form == 3 and dtype[0] != "f":
            tail = self.choose.among(["// 2", "% 3", "& 5", ">> 1"])
            return Term(f"({a.code} {tail})", a.bound + 5)
        if form == 3 and most == inf:
            rounding = self.choose.among(["({} / 3)", "({} * 0.1)", "sqrt(abs({}))"])
            return Term(rounding.format(a.code), inf)
        if form == 4 and loops:
            b = Term(f"{dtype}({self.choose.among(loops).name})", 32)
        else:
            b = self.load(dtype, loops, self._source(loops, most))
        larger = max(a.bound, b.bound)
        match form:
            case 8 | 9 if dtype[0] == "c":
                product = "({} * {})" if form == 8 else "fused_multiply({}, {})"
                return Term(product.format(a.code, b.code), 2 * a.bound * b.bound)
            case 8:
                return Term(f"({a.code} * {b.code})", a.bound * b.bound)
            case 9:
                function = self.choose.among(["maximum", "minimum"])
                return Term(f"{function}({a.code}, {b.code})", larger)
            case 10:
                return Term(f"where({self.condition(loops)}, {a.code}, {b.code})", larger)
            case 11:
                return Term(f"({a.code} if {self.condition(loops)} else {b.code})", larger)
        return Term(f"({a.code} {'-' if form == 7 else '+'} {b.code})", 2 * larger)
