"""Expected failure, as a value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Never, ParamSpec, TypeVar

from returns import result as results
from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Result, Success

from loopfold.adt.statements import Stmt

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class Touch:
    """One statement reading or writing an element, at one iteration of the loops around it."""

    statement: Stmt
    writes: bool
    iteration: tuple[tuple[str, int], ...]

    def __str__(self) -> str:
        return f"at {_settings(self.iteration)}" if self.iteration else "outside any loop"


@dataclass(frozen=True, slots=True)
class Witness:
    """An element that two statements touch, in the order `first`, `second`, which must stay."""

    tensor: str
    element: tuple[int, ...]
    first: Touch
    second: Touch
    sizes: tuple[tuple[str, int], ...] = ()
    certain: bool = True
    """False where an index or a guard is not affine, so that the clash is only possible."""

    def __str__(self) -> str:
        element = f"{self.tensor}[{', '.join(map(str, self.element)) or '()'}]"
        first, second = ("written" if t.writes else "read" for t in (self.first, self.second))
        sizes = f" (with {_settings(self.sizes)})" if self.sizes else ""
        is_, would = ("is", "would") if self.certain else ("may be", "could")
        return (
            f"{element} {is_} {first} {self.first} "
            f"and {would} now be {second} first, {self.second}{sizes}"
        )


def _settings(values: tuple[tuple[str, int], ...]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values)


@dataclass(frozen=True, slots=True, kw_only=True)
class Refusal:
    """Why something was not done: the step, the cause, and a witness for a broken dependence."""

    reason: str
    step: str = ""
    witness: Witness | None = None
    line: int | None = None
    column: int | None = None
    """Where in a text the cause lies, counted from 1."""
    file: str | None = None

    def __str__(self) -> str:
        place = ", ".join(
            f"{label} {number}"
            for label, number in (("line", self.line), ("column", self.column))
            if number is not None
        )
        place = f"{self.file}, {place}" if self.file and place else place
        return ": ".join(
            str(part) for part in (self.step, place, self.reason, self.witness) if part
        )


class Refused(ValueError):
    """A Refusal as an exception, for callers that have no Result to return."""

    def __init__(self, refusal: Refusal | str, witness: Witness | None = None) -> None:
        if isinstance(refusal, str):
            refusal = Refusal(reason=refusal, witness=witness)
        super().__init__(refusal)
        self.refusal = refusal


class UnwrappedRefusal(UnwrapFailedError):
    """What `.unwrap()` of a refusal raises."""

    def __str__(self) -> str:
        return str(self.halted_container.failure())


class Failure(results.Failure[Any]):  # type: ignore[misc]
    """The Failure of `returns`, but that unwrapping it shows what it holds."""

    __slots__ = ()
    __hash__ = results.Failure.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, results.Failure) and bool(self.failure() == other.failure())

    def alt(self, function: Callable[[Any], Any]) -> Any:
        return Failure(function(self.failure()))

    def unwrap(self) -> Never:
        raise UnwrappedRefusal(self)


def refusing(function: Callable[P, R]) -> Callable[P, Result[R, Refusal]]:
    """Make a function return a Result, so that its body can leave early with `raise Refused`."""

    @wraps(function)
    def as_result(*args: P.args, **kwargs: P.kwargs) -> Result[R, Refusal]:
        try:
            return Success(function(*args, **kwargs))
        except Refused as refused:
            return Failure(refused.refusal)

    return as_result


def accepted(result: Result[R, Refusal]) -> R:
    """The value of a Success. A Failure is raised as Refused."""
    if isinstance(result, results.Failure):
        raise Refused(result.failure())
    return result.unwrap()
