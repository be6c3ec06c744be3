"""Plain locals, such as `s` in `s = 0.0; s += A[i]`, as tensors of rank 0.

Python's `s` starts as a float and becomes an f32, while a tensor has one type. So the tensor gets
the type that `s` ends with, and each read knows what else `s` may still be. What a loop's body or a
later line teaches is used on the next reading of the text, until a reading learns nothing new.
"""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from loopfold.adt import (
    Const,
    DType,
    Expr,
    Load,
    Refused,
    Store,
    Tensor,
    Var,
    postorder,
)
from loopfold.adt.index import terms
from loopfold.adt.intervals import LARGEST_SIZE, Interval
from loopfold.adt.operators import Number
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.promotion import Weak
from loopfold.translators.text.python_integers import WeakInt
from loopfold.translators.text.scope import expressions_in
from loopfold.translators.text.source import Mistake
from loopfold.translators.text.values import (
    Choice,
    EitherBool,
    Plain,
    Value,
    as_type,
    cases_of,
    describe,
    dtype_of,
    given,
    interval_of,
    is_python,
)

_COUNTER = Interval(-(2**62), 2**62)

Block = tuple[int, ...]
"""A statement list, as the numbers of the lists that lead to it."""


@dataclass(frozen=True, slots=True)
class Held:
    """What a local may be at one point, and the block around all that may have assigned it."""

    value: Value
    home: Block
    formula: WeakInt | None = field(default=None, compare=False)
    """The same in terms of sizes and loop variables, which holds until `home` ends."""


State = dict[str, Held]


@dataclass(slots=True)
class Findings:
    """What one reading of the text hands to the next."""

    types: dict[str, DType] = field(default_factory=dict)
    homes: dict[str, set[Block]] = field(default_factory=dict)
    loop_ends: dict[ast.For | ast.While, State] = field(default_factory=dict)
    large: set[str] = field(default_factory=set)
    """The integers that are not counters, and so may come near 64 bits."""

    def unsettled(self, earlier: "Findings") -> tuple[ast.For | ast.While, str] | None:
        """A loop after which some local is not what it was on the earlier reading."""
        for loop, state in self.loop_ends.items():
            for name, held in state.items():
                if earlier.loop_ends.get(loop, {}).get(name) != held:
                    return loop, name
        return None


class Locals:
    """The locals of one reading."""

    def __init__(self, names: frozenset[str], earlier: Findings, reads_formulas: bool) -> None:
        self.names, self.earlier, self.found = names, earlier, Findings(large=set(earlier.large))
        self._reads_formulas = reads_formulas
        """Whether `lo` is read as `4 * t`, so that the shape of a slice from `lo` can be proved."""
        self.state: State = {}
        self.block: Block = ()
        self.loops: list[Var] = []
        self.whiles = 0
        """How many are around here."""
        self.facts: tuple[Expr, ...] = ()
        """Conditions known to hold here."""
        self.doubts: list[Mistake] = []
        """Mistakes that count only if this reading turns out to be the last."""
        self._ranks: dict[str, tuple[int, int]] = {}

    def read(self, name: str) -> Value:
        """The value of a local."""
        if name not in self.state:
            raise Refused(f"{name} may not have a value yet: assign it on every path to this line")
        held = self.state[name]
        self.found.homes.setdefault(name, set()).add(_around(held.home, self.block))
        if held.formula and _around(held.home, self.block) == held.home:
            return held.formula
        value = held.value
        for fact in self.facts:
            value = given(value, fact)
        return value

    def assign(self, target: ast.Name, value: Value, from_local: bool) -> Store:
        """The store for `target = value`."""
        name = target.id
        if from_local and isinstance(value, Number):
            known = as_type(value, dtype_of(value))  # Or `n += 1` would never settle.
            value = WeakInt(known, interval_of(value)) if type(value) is int else Weak(known)
        for case in cases_of(value):
            self._propose(name, case, in_choice=isinstance(value, Choice))
            if dtype_of(case) == DType.I64 and not _is_modest(case, name, bool(self.whiles)):
                self.found.large.add(name)
        tensor = self.tensor(name)
        formula = value if self._reads_formulas and isinstance(value, WeakInt) else None
        formula = None if formula is None or loads_in(formula.value) else formula
        self.state[name] = Held(self._kept(target, value), self.block, formula)
        self.found.homes.setdefault(name, set()).add(self.block)
        try:
            return Store(tensor, (), as_type(value, tensor.dtype))
        except Refused as refused:
            self.doubts.append(Mistake(target, f"{refused.refusal.reason}, the type of {name}"))
            return Store(tensor, (), Const(0, tensor.dtype))

    def tensor(self, name: str) -> Tensor:
        """The tensor that holds a local."""
        return Tensor(name, self.earlier.types.get(name) or self.found.types[name])

    def lives_in(self, name: str, block: Block) -> bool:
        """Whether the tensor is allocated in this block: as far in as its values allow."""
        homes = self.earlier.homes.get(name, set())
        return block in homes and not any(block[:n] in homes for n in range(len(block)))

    @contextmanager
    def repeating(self, loop: ast.For | ast.While) -> Iterator[None]:
        """Follow the locals through a loop's body, which may run any number of times."""
        before = self.state
        self.state = before | self.join(self.earlier.loop_ends.get(loop, {}), before)
        yield
        self.found.loop_ends[loop] = {n: v for n, v in self.state.items() if v is not before.get(n)}

    def join(self, then: State, otherwise: State, cond: Expr | None = None) -> State:
        """The state where two paths meet. `cond`, if known, says that the first was taken."""
        both = (name for name in then if name in otherwise)
        return {name: self._either(name, then[name], otherwise[name], cond) for name in both}

    def check_settled(self, node: ast.stmt, *expressions: Expr) -> None:
        """Note a mistake if a statement's result depends on which type a local has."""
        for part in postorder(*expressions) if self.state else ():
            if isinstance(part, Load) and part.tensor.name.startswith("?"):
                self._doubt_type(node, part.tensor.name.split()[1])

    def _doubt_type(self, node: ast.stmt | ast.expr, name: str) -> None:
        reason = (
            f"{name} may still be a Python number here, which would change the result: "
            f"give it its type from the start, as in {name} = {self.tensor(name).dtype}(0)"
        )
        self.doubts.append(Mistake(node, reason))

    def of_sizes(self, value: Value) -> bool:
        """Whether the sizes alone decide the value, so that it is the same all through the call."""
        nodes = postorder(*expressions_in(value))
        return not any(isinstance(node, Load) or node in self.loops for node in nodes)

    def _propose(self, name: str, value: Plain, in_choice: bool) -> None:
        """A NumPy type outranks a Python number's, and a float outranks an int."""
        dtype = dtype_of(value)
        typed = not is_python(value) and not (in_choice and self.of_sizes(value))
        rank = (2, 0) if typed else (not isinstance(value, Number), "biufc".index(dtype.kind))
        if name not in self._ranks or rank > self._ranks[name]:
            self._ranks[name], self.found.types[name] = rank, dtype

    def _kept(self, target: ast.Name, value: Value) -> Value:
        """What a read will give after `value` is stored."""
        if not isinstance(value, Choice):
            return self._stored(target, value)
        if value.holding and self.of_sizes(value.cond) and self.of_sizes(value.otherwise):
            # The sizes say which it is, so the rare case needs no place in the tensor.
            kept = self._kept(target, value.then)
            return self._choice(target.id, value.cond, kept, value.otherwise)
        cases = []
        for case in cases_of(value):
            if value.holding and self.of_sizes(case):
                cases.append(case)
                continue
            if value.holding and dtype_of(case) != self.tensor(target.id).dtype:
                self._doubt_type(target, value.holding[0].tensor.name)
            cases.append(self._stored(target, case))
        return self._any_of(target.id, cases)

    def _stored(self, target: ast.Name, value: Plain) -> Plain:
        if isinstance(value, Number):
            return value
        load, dtype = Load(Tensor(target.id, dtype_of(value))), self.tensor(target.id).dtype
        if load.dtype != dtype:
            reason = (
                f"{target.id} is {describe(value)} here and {dtype} elsewhere, but a local keeps "
                f"one type: cast with {dtype}(...), or use a second name"
            )
            self.doubts.append(Mistake(target, reason))
        if isinstance(value, Weak):
            return self._python_number(load)
        return EitherBool(load) if isinstance(value, EitherBool) else load

    def _python_number(self, load: Load) -> Weak:
        if load.dtype != DType.I64:
            return Weak(load)
        return WeakInt(load) if load.tensor.name in self.earlier.large else WeakInt(load, _COUNTER)

    def _either(self, name: str, a: Held, b: Held, cond: Expr | None) -> Held:
        if a is b:  # `Findings.loop_ends` tells by identity what a loop has assigned.
            return a
        home = _around(a.home, b.home)
        if a.value is b.value:
            return Held(a.value, home)
        value = self._any_of(name, [*cases_of(a.value), *cases_of(b.value)])
        if isinstance(value, Choice) and cond is not None and isinstance(b.value, Number):
            value = self._choice(name, cond, given(a.value, cond), b.value)
        return Held(value, home)

    def _any_of(self, name: str, cases: list[Plain]) -> Value:
        """One of the cases, with nothing to tell which."""
        load = Load(self.tensor(name))
        distinct = list({repr(case): case for case in cases}.values())
        if len(distinct) == 1:
            return distinct[0]
        if all(dtype_of(case) == load.dtype for case in distinct):
            if all(map(is_python, distinct)):
                return self._python_number(load)
            if load.dtype == DType.BOOL:
                return EitherBool(load)
        distinct.sort(key=lambda case: (self.of_sizes(case), is_python(case), repr(case)))
        if self.of_sizes(distinct[0]):  # Each case is compared with what the tensor gives.
            distinct.insert(
                0, self._python_number(load) if load.dtype in ("i64", "f64", "c128") else load
            )
        value: Value = distinct[0]
        for number, case in enumerate(distinct[1:]):
            unknown = Load(Tensor(f"? {name} {number}", DType.BOOL))
            value = self._choice(name, unknown, value, case)
        return value

    def _choice(self, name: str, cond: Expr, then: Value, otherwise: Value) -> Choice:
        load = Load(self.tensor(name))
        try:
            content = as_type(otherwise, load.dtype)
        except Refused:  # `assign` has noted it.
            content = load
        return Choice(cond, then, otherwise, (load, content))


def _is_modest(value: Plain, name: str, in_while: bool) -> bool:
    """Whether an int leaves a counter within its limits: it is far from them, or a small step."""
    if isinstance(value, WeakInt) and terms(value.value).get(Load(Tensor(name, DType.I64))) == 1:
        # Only time limits the trips of a While, and 2**61 of them take a lifetime.
        step = 1 if in_while else _COUNTER.high // 2 // LARGEST_SIZE
        return value.interval.magnitude <= _COUNTER.high + step
    return interval_of(value).magnitude <= _COUNTER.high // 2


def _around(a: Block, b: Block) -> Block:
    return next(a[:n] for n in range(len(a), -1, -1) if a[:n] == b[:n])
