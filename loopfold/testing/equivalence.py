"""Whether two programs compute the same, judged by running both as plain Python."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from returns.result import Result

from loopfold.adt import Call, Expr, If, Load, Map, OpCall, Program, Refusal, Store, Var, postorder
from loopfold.adt.refusal import accepted
from loopfold.testing.argument_generator import Values, draw_arguments
from loopfold.testing.choices import Choices
from loopfold.testing.oracle import PythonProgram, UninitialisedRead
from loopfold.translators.text import parse

Comparable = Program | str | Result[Program, Refusal]
_NO_MEANING = (ArithmeticError, AssertionError, IndexError, ValueError, UninitialisedRead)
_VALUES: tuple[Values, ...] = ("whole", "rough", "whole", "rough", "natural")
_MOST_SHRINKS = 200


def assert_equivalent(
    before: Comparable, after: Comparable, *, examples: int = 15, max_size: int = 9, seed: int = 0
) -> None:
    """Raise AssertionError, with small arguments that show it, if the programs differ.

    Outputs must agree bit for bit, except that any NaN equals any other and that what depends on a
    float sum or product may differ by its regrouping. Arguments on which `before` itself fails are
    passed over. A Failure in place of a program raises Refused.

    >>> text = "def f(x: f32, y: Out[f32]): y[()] = x"
    >>> assert_equivalent(text, text + " * 1")
    >>> assert_equivalent(text, text + " + 0", examples=200)
    Traceback (most recent call last):
    AssertionError: y[()] was -0.0 and is now 0.0...
    """
    first, second = _program(before), _program(after)
    if _interface(first) != _interface(second):
        raise AssertionError(f"the parameters differ\n\nbefore:\n{first}\nafter:\n{second}")
    pair = _Pair(
        PythonProgram(first), PythonProgram(second), _regroupable(first), _has_extremes(first)
    )
    choose, compared, failure = Choices(Random(seed).randrange), 0, None
    for number in range(4 * examples):
        values = _VALUES[number % len(_VALUES)]
        size = min(max_size, 2 + number * 2 * max_size // examples)  # The small ones come first.
        arguments = draw_arguments(pair.before.signature, choose, values, size)
        try:
            difference = pair.difference(arguments, values)
        except _NO_MEANING as error:
            failure = error
            continue
        if difference is not None:
            difference = _shrink(pair, arguments, values) or difference
            listed = "".join(f"{name} = {value!r}\n" for name, value in arguments.items())
            raise AssertionError(
                f"{difference}, given\n{listed}\nbefore:\n{first}\nafter:\n{second}"
            )
        compared += 1
        if compared == examples:
            return
    if not compared:
        raise ValueError(f"nothing was compared, since `before` failed on every input: {failure}")


@dataclass(frozen=True)
class _Pair:
    before: PythonProgram
    after: PythonProgram
    regroupable: frozenset[str]
    zeros_vary: bool

    def difference(self, arguments: Mapping[str, Any], values: Values) -> str | None:
        """How `after` departs from `before`. Raises what `before` raises."""
        expected = self.before.run(arguments, strict=True)
        try:
            actual = self.after.run(arguments)
        except (*_NO_MEANING, NameError, TypeError) as error:
            return f"the program now fails with {type(error).__name__}: {error}"
        for name, old in expected.items():
            if name in self.regroupable and values == "rough":
                continue  # Cancellation and overflow leave no bound on what regrouping may do.
            new = actual[name]
            if old.shape != new.shape:
                return f"{name} had shape {old.shape} and now has {new.shape}"
            for place in np.argwhere(~self._agree(name, old, new))[:1]:
                at, element = tuple(place), ", ".join(map(str, place)) or "()"
                return f"{name}[{element}] was {old[at]!s} and is now {new[at]!s}"
        return None

    def _agree(self, name: str, old: Any, new: Any) -> Any:
        same = old == new
        if old.dtype.kind != "f":
            return same
        if name in self.regroupable:
            scale = np.max(np.abs(old), initial=1.0, where=np.isfinite(old))
            with np.errstate(all="ignore"):
                same |= np.abs(old - new) <= 32 * np.finfo(old.dtype).eps * scale
        elif not self.zeros_vary:
            same &= np.signbit(old) == np.signbit(new)
        return same | (np.isnan(old) & np.isnan(new))


def _shrink(pair: _Pair, arguments: dict[str, Any], values: Values) -> str | None:
    """Zero what the difference does not need, in place, and say what the difference is then."""
    found = None
    for _, (name, place) in zip(range(_MOST_SHRINKS), _places(arguments), strict=False):
        kept = arguments[name]
        if not np.any(kept[place]):
            continue
        simpler = np.array(kept, order="K")
        simpler[place] = 0
        arguments[name] = simpler if isinstance(kept, np.ndarray) else simpler[()]
        try:
            difference = pair.difference(arguments, values)
        except _NO_MEANING:
            difference = None
        if difference is None:
            arguments[name] = kept
        found = difference or found
    return found


def _places(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield from ((name, ...) for name in list(arguments))
    for name, array in list(arguments.items()):
        yield from ((name, tuple(place)) for place in np.argwhere(array))


def _program(given: Comparable) -> Program:
    if isinstance(given, Program):
        return given
    return accepted(parse(given) if isinstance(given, str) else given)


def _interface(program: Program) -> list[tuple[object, ...]]:
    return [(p.tensor.name, p.tensor.dtype, len(p.tensor.shape), p.mode) for p in program.params]


def _has_extremes(program: Program) -> bool:
    """Whether it takes a float maximum or minimum, which leaves the sign of a zero open."""
    calls = (node for node in postorder(program) if isinstance(node, OpCall))
    return any(
        c.op in ("maximum", "minimum", "fmax", "fmin") and c.dtype.kind == "f" for c in calls
    )


def _regroupable(program: Program) -> frozenset[str]:
    """The tensors whose values depend on a float sum or product over a loop."""
    found: set[str] = set()
    flows: list[tuple[set[str], str]] = []

    def read_by(*expressions: Expr) -> set[str]:
        return {node.tensor.name for node in postorder(*expressions) if isinstance(node, Load)}

    def visit(statements: Any, loops: frozenset[Var], controls: set[str]) -> None:
        for statement in statements:
            match statement:
                case Map(var, start, stop, _, body):
                    visit(body, loops | {var}, controls | read_by(start, stop))
                case If(cond, then, otherwise):
                    visit([*then, *otherwise], loops, controls | read_by(cond))
                case Call(_, inputs, outputs):
                    flows.extend((controls | {t.name for t in inputs}, t.name) for t in outputs)
                case Store(tensor, indices, value):
                    flows.append((controls | read_by(*indices, value), tensor.name))
                    if _accumulates(statement) and loops - set(indices):
                        found.add(tensor.name)

    visit(program.body, frozenset(), set())
    while reached := {target for sources, target in flows if sources & found} - found:
        found |= reached
    return frozenset(found)


def _accumulates(store: Store) -> bool:
    match store.value:
        case OpCall("add" | "multiply" | "fma", operands) if store.tensor.dtype.kind == "f":
            return Load(store.tensor, store.indices) in operands
    return False
