"""What the checkers share. A checker returns a word of praise, or raises Wrong or Unsolved."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeVar

from returns.result import Failure, Result, Success

from loopfold.adt import Alloc, Load, Map, Program, Refusal, Store, Tree, Var, postorder
from loopfold.adt.index import terms
from loopfold.adt.refusal import accepted
from loopfold.testing import assert_equivalent
from loopfold.translators.analyses.verify import verify
from loopfold.translators.rewrites import REWRITES
from loopfold.translators.strategies import seq
from loopfold.translators.text import parse

Checker = Callable[..., str]
T = TypeVar("T")


class Wrong(Exception):
    """Why an answer is wrong: one line of words, and then any listing."""


class Unsolved(Exception):
    """The exercise is still as it was handed out."""

    def __init__(self, hint: str = "Put your answer in place of the dots, and run the cell again."):
        self.hint = hint


def require(condition: object, otherwise: str) -> None:
    """Reject the answer unless the condition holds."""
    if not condition:
        raise Wrong(otherwise)


def succeeded(result: Result[T, Refusal], otherwise: str, listing: Program | None = None) -> T:
    """The value of a Result. A refusal rejects the answer, and is quoted after `otherwise`."""
    if isinstance(result, Failure):
        raise Wrong(f"{otherwise}{result.failure()}" + (f"\n{listing}" if listing else ""))
    return result.unwrap()


def whole_numbers(*answers: Any) -> None:
    """Reject anything but positive integers."""
    for answer in answers:
        is_count = isinstance(answer, Integral) and int(answer) > 0
        require(is_count, f"Give a positive whole number, not {answer!r}.")


def parsed(text: str) -> Program:
    """One of the checker's own programs."""
    return accepted(parse(text))


def called(function: Any, argument: Any, described: str) -> Any:
    """What a student's function returns. Whatever it raises is a wrong answer."""
    is_function = callable(function) and not isinstance(function, Program)
    require(is_function, f"Give a function, not a {type(function).__name__}.")
    try:
        result = function(argument)
    except RecursionError:
        raise Wrong(f"It ran out of stack on {described}. Fold, and do not recurse.") from None
    except Exception as error:
        name, newline, listing = described.partition("\n")
        reason = f"It raised {type(error).__name__} on {name}: {error}"
        raise Wrong(reason + newline + listing) from None
    if result is ...:
        raise Unsolved
    return result


def scheduled(program: Program, schedule: Any) -> Program:
    """The program after a student's schedule, which must compute the same."""
    require(not isinstance(schedule, list | tuple), "Chain the steps with lf.seq(first, second).")
    is_schedule = callable(schedule) and not isinstance(schedule, Program)
    require(is_schedule, "Give the schedule itself, such as lf.seq(...), not yet applied.")
    match called(schedule, program, program.name):
        case Failure(refusal):
            raise Wrong(f"A step was refused: {refusal}")
        case Success(Program() as result):
            if not _is_proved(program, result):
                require_same(program, result)
            return result
    raise Wrong("That is no schedule. Did you write lf.merge_loops for lf.merge_loops(), say?")


def of_schedule(judge: Callable[[Program], str]) -> Checker:
    """The checker of a program and a schedule, which judges the scheduled program."""
    return lambda program, schedule: judge(scheduled(program, schedule))


def _is_proved(program: Program, result: Program) -> bool:
    """Whether built-in rewrites alone made the result. Other edits leave no mark in a history."""
    steps = result.history[len(program.history) :]
    if not all(step.proved and step.name in REWRITES for step in steps):
        return False
    return seq(*(REWRITES[step.name](*step.args) for step in steps))(program) == Success(result)


def difference(before: Program, after: Program, **effort: int) -> str | None:
    """An output that differs and the arguments that show it, if any are found."""
    if before == after:
        return None
    try:
        assert_equivalent(before, after, **effort)
    except AssertionError as found:
        return str(found)
    return None


def require_same(before: Program, after: Program) -> None:
    """Reject a change that is ill-formed or alters a result."""
    succeeded(verify(after), "The result is not well-formed: ", after)
    if found := difference(before, after):
        raise Wrong(f"It changes a result: {found}")


def nodes(kind: type[T], root: Tree) -> list[T]:
    """The nodes of one class, inner ones first."""
    return [node for node in postorder(root) if isinstance(node, kind)]


def temporaries(program: Program) -> list[str]:
    """The names of the tensors that it allocates."""
    return [alloc.tensor.name for alloc in nodes(Alloc, program)]


def nest_around(node: Tree, root: Tree) -> list[Map]:
    """The loops that hold a node, innermost first."""
    return [loop for loop in nodes(Map, root) if node in postorder(loop)]


def innermost_loops(program: Program) -> list[Map]:
    """The loops that hold no other."""
    return [loop for loop in nodes(Map, program) if nodes(Map, loop) == [loop]]


def jumping(loop: Map) -> Load | None:
    """An element of a row-major tensor that moves by more than one from iteration to iteration."""
    stored = [Load(store.tensor, store.indices) for store in nodes(Store, loop)]
    for element in (*nodes(Load, loop), *stored):
        if element.indices:
            *rows, column = element.indices
            changes_row = any(loop.var in nodes(Var, index) for index in rows)
            if changes_row or abs(terms(column).get(loop.var, 0)) > 1:
                return element
    return None
