"""Matching a call's arguments to a program's signature, before their values are known."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

from loopfold.adt import Body, DType, Expr, OpCall, Param, Program, Refused, Var, index
from loopfold.adt.expression_printer import ExpressionPrinter
from loopfold.adt.printer import tensor_type
from loopfold.adt.refusal import accepted
from loopfold.translators.analyses.regions import where
from loopfold.translators.analyses.sites import negation
from loopfold.translators.analyses.variables import (
    free_variables,
    loads_in,
    replaced_and_tidied,
    sizes_of,
)
from loopfold.translators.analyses.verify import verify
from loopfold.translators.composition.polynomials import multiplied_out
from loopfold.translators.composition.windows import Window

T = TypeVar("T")
Operand = Window | Expr
"""What a parameter gets. A read-only one of rank 0 gets a number, and any other a Window."""


class Requirement(NamedTuple):
    """What must hold at a call, in the caller's terms, and what to say if it may not."""

    claim: Expr
    complaint: str


class Binding(NamedTuple):
    """The caller's value for each of the callee's symbols, and what makes the call a sound one."""

    sizes: Mapping[Var, Expr]
    fits: Sequence[Requirement]
    """That the shapes agree, and that what is written overlaps nothing."""
    assumes: Sequence[Requirement]


def in_order(
    callee: Program, arguments: Sequence[T], keywords: Mapping[str, T]
) -> tuple[list[T], dict[str, T]]:
    """An argument for each parameter, as Python would hand them out, and the named sizes."""
    names = [param.tensor.name for param in callee.params]
    call = f"{callee.name}({', '.join(names)})"
    if len(arguments) > len(names):
        raise Refused(f"{call} takes {len(names)} arguments, not {len(arguments)}")
    later, symbols = names[len(arguments) :], [size.name for size in sizes_of(callee)]
    for name in keywords:
        if name not in (*later, *symbols):
            raise Refused(f"{call} {'is given twice' if name in names else 'has no'} {name}")
    for name in later:
        if name not in keywords:
            raise Refused(f"{call} needs an argument for {name}")
    sizes = {name: value for name, value in keywords.items() if name in symbols}
    return [*arguments, *(keywords[name] for name in later)], sizes


def takes_weakly(dtype: DType, python_type: DType) -> bool:
    """Whether a parameter takes a Python number: 2 for an f32, but not 2.5 for an i32."""
    return dtype.kind in "biufc"["biufc".index(python_type.kind) :]


def bind(callee: Program, operands: Sequence[Operand], given: Mapping[str, Expr]) -> Binding:
    """Refuse a wrong type or rank, and leave what depends on sizes to the caller."""
    pairs = list(zip(accepted(verify(callee)).params, operands, strict=True))
    for param, operand in pairs:
        _check_type(callee, param, operand)
    windows = [(param, operand) for param, operand in pairs if isinstance(operand, Window)]
    extents = [pair for p, w in windows for pair in zip(p.tensor.shape, w.shape, strict=True)]
    sizes = _solved(extents, {Var(name): value for name, value in given.items()})
    facts = _without_strides(callee)
    used = map(free_variables, [Body(callee.body), *facts, *(e for e, _ in extents)])
    for size in sorted(set(callee.integers).union(*used) - sizes.keys(), key=str):
        raise Refused(f"{callee.name} needs {size}, which no shape gives: pass it as {size}=...")

    def where_(*expressions: Expr) -> str:
        symbols = sorted(set[Var]().union(*map(free_variables, expressions)), key=str)
        values = ", ".join(f"its {size} is {in_words(sizes[size])}" for size in symbols)
        return f", where {values}" if values else ""

    fits = [
        Requirement(
            OpCall("equal", (found, wanted)),
            f"{_declared(callee, param)}{where_(*param.tensor.shape)}, "
            f"but gets the shape [{', '.join(map(in_words, window.shape))}]",
        )
        for param, window in windows
        for declared, found in zip(param.tensor.shape, window.shape, strict=True)
        if multiplied_out(wanted := replaced_and_tidied(declared, sizes)) != multiplied_out(found)
    ]
    assumes = [
        Requirement(replaced_and_tidied(fact, sizes), f"{callee.name} assumes {fact}{where_(fact)}")
        for fact in facts
    ]
    return Binding(sizes, [*fits, *_apart(callee, windows)], assumes)


def in_words(size: Expr) -> str:
    """A size for a message: on one line, and without the clamps around what a slice loads."""
    if loads := loads_in(size):
        return f"computed from {' and '.join(sorted({load.tensor.name for load in loads}))}"
    return ExpressionPrinter([size]).position(size)


def _without_strides(callee: Program) -> Sequence[Expr]:
    """The assumptions, less what they say of the strides, which inlining does away with."""
    shapes = (size for param in callee.params for size in param.tensor.shape)
    kept = set(callee.integers).union(*map(free_variables, [Body(callee.body), *shapes]))
    of_strides = [fact for fact in callee.assumes if not free_variables(fact) <= kept]
    implied = where(*of_strides).without(set(sizes_of(callee)) - kept).conditions()
    return [*(fact for fact in callee.assumes if fact not in of_strides), *implied]


def _declared(callee: Program, param: Param) -> str:
    return f"{param.tensor.name} of {callee.name} is {tensor_type(param.tensor)}"


def _check_type(callee: Program, param: Param, operand: Operand) -> None:
    is_window, rank = isinstance(operand, Window), len(param.tensor.shape)
    element, shape = operand if isinstance(operand, Window) else (operand, ())
    if len(shape) != rank:
        given = f"a tensor of rank {len(shape)}" if shape else "a number"
        raise Refused(f"{_declared(callee, param)}, of rank {rank}, but gets {given}")
    if element.dtype != param.tensor.dtype:
        raise Refused(f"{_declared(callee, param)}, but gets {element.dtype}")
    if param.mode != "in" and not is_window:
        raise Refused(f"{_declared(callee, param)} and is written, so it needs a tensor's element")


def _solved(extents: Sequence[tuple[Expr, Expr]], known: Mapping[Var, Expr]) -> Mapping[Var, Expr]:
    """Take a symbol from each extent that is linear in the one that it lacks, bare ones first."""
    unknown = Var("?")  # The two programs may share names.
    for declared, found in sorted(extents, key=lambda pair: not isinstance(pair[0], Var)):
        if len(lacking := free_variables(declared) - known.keys()) == 1:
            (symbol,) = lacking
            parts = dict(index.terms(replaced_and_tidied(declared, {**known, symbol: unknown})))
            factor, rest = parts.pop(unknown, 0), index.from_terms(parts)
            if factor and unknown not in free_variables(rest):
                multiple = index.multiply(index.subtract(found, rest), 1 if factor > 0 else -1)
                return _solved(
                    extents, {**known, symbol: index.floor_divide(multiple, abs(factor))}
                )
    return known


def _apart(callee: Program, windows: Sequence[tuple[Param, Window]]) -> Iterator[Requirement]:
    """The callee was scheduled in the belief that a write to one parameter changes no other."""
    for pair in combinations(windows, 2):
        (written, one), (param, other) = sorted(pair, key=lambda each: each[0].mode == "in")
        if written.mode == "in" or one.tensor is not other.tensor:
            continue
        here, there = (
            [Var(f"{p}{n}") for n in range(len(w.shape))] for p, w in (("<", one), (">", other))
        )
        same = (
            OpCall("equal", ends) for ends in zip(one.place(here), other.place(there), strict=True)
        )
        meet = index.all_of([*index.in_bounds([*here, *there], [*one.shape, *other.shape]), *same])
        yield Requirement(
            negation(index.all_of(where(meet).without([*here, *there]).conditions())),
            f"{callee.name} writes {written.tensor.name}, which may overlap {param.tensor.name}, "
            f"as both are in {one.tensor.name}",
        )
