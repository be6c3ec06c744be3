"""Whether two programs compute the same, judged by running both as plain Python."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from math import inf, prod
from random import Random
from typing import Any

import numpy as np
from returns.result import Result

from loopfold.adt import Const, Program, Refusal, postorder
from loopfold.adt.refusal import accepted
from loopfold.testing import trials
from loopfold.testing.argument_generator import arguments_of, sizes_near
from loopfold.testing.comparison import NO_MEANING, Comparison, TooLong
from loopfold.testing.oracle.signature import Parameter
from loopfold.testing.trials import SMALL, Trial
from loopfold.testing.values import elements
from loopfold.translators.text import parse

Comparable = Program | str | Result[Program, Refusal]

# What each of `examples` buys. Work is counted in loop iterations, so every machine does the same.
_SMALL_TRIALS, _SMALL_WORK = 10, 200
_LARGE_WORK, _LONGEST_TRIAL = 10_000, 20_000
_MOST_SHRINKS, _SHRINKING_WORK = 200, 20_000


def assert_equivalent(
    before: Comparable,
    after: Comparable,
    *,
    examples: int = 15,
    max_size: int | None = None,
    seed: int = 0,
) -> None:
    """Raise AssertionError, with small arguments that show it, if the programs differ.

    They run on many kinds of value at small sizes, and then at sizes past their own constants, up
    to `max_size`. The effort grows with `examples`. Outputs must agree bit for bit, except that any
    NaN equals any other and that a float sum or product may differ by its regrouping. Arguments on
    which `before` itself fails are passed over, and ValueError says if that left nothing to
    compare. A Failure in place of a program raises Refused.

    >>> text = "def f(x: f32, y: Out[f32]): y[()] = x"
    >>> assert_equivalent(text, text + " * 1")
    >>> assert_equivalent(text, text + " + 0")
    Traceback (most recent call last):
    AssertionError: y[()] was -0.0 and is now 0.0...
    """
    first, second = _program(before), _program(after)
    if examples < 1:
        raise ValueError(f"examples must be at least 1, not {examples}")
    if _interface(first) != _interface(second):
        raise AssertionError(f"the parameters differ\n\nbefore:\n{first}\nafter:\n{second}")
    search = _Search(first, second, seed)
    search.at_small_sizes(examples, SMALL if max_size is None else max_size)
    unreached = search.past_the_constants(examples, inf if max_size is None else max_size)
    search.require_evidence()
    if unreached:
        warnings.warn(
            f"the programs were not compared at sizes past {min(unreached)}, which would take too "
            "long: raise `examples` to allow it, or set `max_size`",
            stacklevel=2,
        )


class _Search:
    """A search for arguments that tell two programs apart. Finding some raises AssertionError."""

    def __init__(self, before: Program, after: Program, seed: int) -> None:
        self._programs, self._comparison = (before, after), Comparison(before, after)
        self._signature, self._random = self._comparison.signature, Random(seed)
        self._generator = np.random.default_rng(self._random.randrange(2**32))
        self._constants = [n.value for n in postorder(before, after) if isinstance(n, Const)]
        self._failure: Exception | None = None
        self._compared = self._compared_with_elements = 0

    def at_small_sizes(self, examples: int, largest: int) -> None:
        """Compare on `examples` sets of arguments, and on more while they are cheap."""
        small = trials.small_trials(self._signature.sizes, largest, examples, self._random)
        longest = 0
        for trial in islice(small, examples * _SMALL_TRIALS):
            spent = self._comparison.iterations
            if self._compared >= examples and spent > examples * _SMALL_WORK:
                return
            # A large integer may be the bound of a loop.
            limit = inf if trial.kind == "whole" else max(_LONGEST_TRIAL, 16 * longest)
            self._try(trial, limit)
            if trial.kind == "whole":
                longest = max(longest, self._comparison.iterations - spent)

    def past_the_constants(self, examples: int, largest: float) -> set[int]:
        """Compare at large sizes. Returns the constants, of one program alone, left unpassed."""
        old, new = map(trials.size_constants, self._programs)
        before, after = map(trials.narrowings, self._programs)
        new |= before ^ after
        budget, unreached = self._comparison.iterations + examples * _LARGE_WORK, set()
        for trial in trials.large_trials(self._signature.sizes, old | new, self._random):
            if max(trial.sizes.values()) > largest:
                continue
            left = (budget - self._comparison.iterations) // 4
            if not self._try(trial, examples * _LONGEST_TRIAL if trial.passes else left):
                unreached.add(trial.passes)
        return unreached & (old ^ new) - {0}

    def require_evidence(self) -> None:
        """Raise ValueError if the runs could have shown no difference, or warn of one output."""
        if not self._compared or (self._failure and not self._compared_with_elements):
            raise ValueError(
                "nothing was compared, since `before` failed on every input that is not empty: "
                f"{self._failure}"
            )
        outputs = self._comparison.in_doubt
        if names := ", ".join(name for name, in_doubt in outputs.items() if in_doubt):
            message = "nothing was compared in the outputs that regrouping could give any value"
            if all(outputs.values()):
                raise ValueError(f"{message}: {names}")
            warnings.warn(f"{message}: {names}", stacklevel=3)

    def _try(self, trial: Trial, limit: float) -> bool:
        """Compare on one trial, and say whether that could be done within the limit."""
        if max(trial.sizes.values(), default=0) > limit:
            return False
        negative = [name for name in self._signature.integers if self._random.random() < 0.25]
        sizes = sizes_near(self._signature, trial.sizes | {n: -trial.sizes[n] for n in negative})
        shapes = [[extent(sizes) for extent in p.shape] for p in self._signature.parameters]
        if trial.kind != "whole" and any(prod(shape) > 64 * limit for shape in shapes):
            return False
        # Where the integers are indices, only those inside every axis are sure to do.
        extents = [extent for shape in shapes for extent in shape] or [SMALL]
        has_integers = any(p.dtype.kind in "iu" for p in self._signature.parameters)
        index_limits = [max(extents), min(extents), 1] if has_integers else []
        for integers_under in dict.fromkeys([None, *index_limits]):
            arguments = self._arguments(sizes, trial.kind, integers_under)
            try:
                difference = self._comparison.difference(arguments, limit)
            except (*NO_MEANING, TooLong) as error:
                self._failure = error
                continue
            if difference is not None:
                raise AssertionError(self._report(difference, arguments, limit))
            self._compared += 1
            self._compared_with_elements += all(sizes.values())
            return True
        return not isinstance(self._failure, TooLong)

    def _arguments(
        self, sizes: Mapping[str, int], kind: str, integers_under: int | None
    ) -> dict[str, Any]:
        def fill(parameter: Parameter, shape: list[int]) -> Any:
            if integers_under is None or parameter.dtype.kind not in "iu":
                return elements(self._generator, shape, parameter.dtype, kind, self._constants)
            indices = self._generator.integers(0, max(integers_under, 1), shape)
            return np.asarray(indices).astype(parameter.dtype)

        with np.errstate(all="ignore"):
            return arguments_of(self._signature, sizes, fill)

    def _report(self, difference: str, arguments: dict[str, Any], limit: float) -> str:
        """The difference, with zeros in the arguments wherever it does not need more."""
        budget = self._comparison.iterations + _SHRINKING_WORK
        for name, place in islice(_places(arguments), _MOST_SHRINKS):
            if self._comparison.iterations > budget:
                break
            simpler = np.array(arguments[name], order="K")
            if not simpler[place].any():
                continue
            simpler[place] = 0
            is_array = isinstance(arguments[name], np.ndarray)
            candidate = arguments | {name: simpler if is_array else simpler[()]}
            try:
                if found := self._comparison.difference(candidate, limit):
                    difference, arguments = found, candidate
            except (*NO_MEANING, TooLong):
                continue
        listed = "".join(f"{name} = {value!r}\n" for name, value in arguments.items())
        before, after = self._programs
        return f"{difference}, given\n{listed}\nbefore:\n{before}\nafter:\n{after}"


def _places(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    arrays = {name: array for name, array in arguments.items() if not isinstance(array, int)}
    yield from ((name, ...) for name in arrays)
    for name, array in arrays.items():
        yield from ((name, tuple(place)) for place in np.argwhere(array))


def _program(given: Comparable) -> Program:
    if isinstance(given, Program):
        return given
    return accepted(parse(given) if isinstance(given, str) else given)


def _interface(program: Program) -> list[tuple[object, ...]]:
    params = [(p.tensor.name, p.tensor.dtype, len(p.tensor.shape), p.mode) for p in program.params]
    return [*params, tuple(sorted(var.name for var in program.integers))]
