"""Hypothesis strategies. Hypothesis is imported when one is asked for, so the rest needs none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from loopfold.adt import Program
from loopfold.testing.argument_generator import Values, draw_arguments
from loopfold.testing.choices import Choices
from loopfold.testing.oracle import PythonProgram
from loopfold.testing.program_generator import DTYPES, write_program

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

T = TypeVar("T")


def programs(
    *, max_stages: int = 4, dtypes: Sequence[str] = DTYPES, symbolic: bool = True
) -> SearchStrategy[Program]:
    """Valid programs of up to `max_stages` maps, reductions and in-place updates.

    None reads uninitialised memory or leaves part of an Out tensor unwritten.
    """
    return _strategy(lambda choose: write_program(choose, max_stages, dtypes, symbolic))


def arguments_for(
    program: Program | str, *, values: Values = "whole", max_size: int = 9
) -> SearchStrategy[dict[str, Any]]:
    """Arguments for `lf.run`, with sizes up to `max_size` where the assumptions allow.

    "whole" values are integers from -4 to 4, on which float sums are exact, and "natural" ones are
    not negative. "rough" ones have fractions, infinities, NaN, -0.0 and the ends of each type.
    """
    signature = PythonProgram(program).signature
    return _strategy(lambda choose: draw_arguments(signature, choose, values, max_size))


def _strategy(make: Callable[[Choices], T]) -> SearchStrategy[T]:
    from hypothesis import strategies

    @strategies.composite
    def drawn(draw: DrawFn) -> T:
        return make(Choices(lambda n: draw(strategies.integers(0, n - 1))))

    return drawn()
