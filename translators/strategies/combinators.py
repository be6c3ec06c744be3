"""`seq`, `choice`, `attempt` and `repeat`: on a whole program, and on one node of it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, ClassVar, TypeVar

from returns.result import Result, Success

from loopfold.adt import Expr, Program, Refusal, Refused, Tree, fold, postorder
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.verify import verify
from loopfold.translators.rewrites.rewrite import Primitive, Rewrite

T = TypeVar("T", bound=Tree)
Strategy = Callable[[Program], Result[Program, Refusal]]


class Local(Rewrite):
    """A rewrite that also has a meaning on one node."""

    @abstractmethod
    def at(self, node: Any) -> Any:
        """What takes a node's place, or None where the rewrite does not apply."""


@dataclass(frozen=True, repr=False)
class Combinator(Local):
    """A strategy as data: its class and its parts."""

    name: ClassVar[str]
    parts: tuple[Any, ...]

    def __post_init__(self) -> None:
        for part in self.parts:
            require_strategy(part, self.name)

    def __call__(self, program: Program) -> Result[Program, Refusal]:
        result = verify(program).bind(refusing(self.on))
        return result.alt(lambda refusal: replace(refusal, step=refusal.step or repr(self)))

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.parts))})"

    @abstractmethod
    def on(self, program: Program) -> Program:
        """The new program. Raises Refused."""


class Seq(Combinator):
    name = "seq"

    def on(self, program: Program) -> Program:
        for part in self.parts:
            program = accepted(_apply(part, program))
        return program

    def at(self, node: Any) -> Any:
        for part in self.parts:
            if (node := part.at(node)) is None:
                break
        return node


class Choice(Combinator):
    name = "choice"

    def on(self, program: Program) -> Program:
        refusals, unchanged = [], None
        for part in self.parts:
            result = _apply(part, program)
            if not isinstance(result, Success):
                refusals.append(result.failure())
                continue
            new: Program = result.unwrap()
            if new != program or not is_local(part):
                return new
            unchanged = program  # A rule that matches nowhere gives way to the next.
        if unchanged is not None:
            return unchanged
        reasons = "".join(f"\n  {refusal}" for refusal in refusals)
        raise Refused(f"every option was refused{reasons}" if refusals else "there is no option")

    def at(self, node: Any) -> Any:
        return next((new for part in self.parts if (new := part.at(node)) is not None), None)


class Attempt(Combinator):
    name = "attempt"

    def on(self, program: Program) -> Program:
        return _apply(self.parts[0], program).value_or(program)

    def at(self, node: Any) -> Any:
        return self.parts[0].at(node) or node


class Repeat(Combinator):
    name = "repeat"

    def on(self, program: Program) -> Program:
        return _settled(program, lambda last: _apply(self.parts[0], last).value_or(None))

    def at(self, node: Any) -> Any:
        return _settled(node, self.parts[0].at)


def seq(*rewrites: Strategy) -> Rewrite:
    """Each rewrite in turn. The first refusal is that of the whole.

    >>> lf.seq(lf.split("i", 4), lf.attempt(lf.vectorize("i_i")))
    seq(split('i', 4), attempt(vectorize('i_i')))
    """
    return Seq(rewrites)


def choice(*rewrites: Strategy) -> Rewrite:
    """The first rewrite that succeeds, passing over a rule that matches nowhere."""
    return Choice(rewrites)


def attempt(rewrite: Strategy) -> Rewrite:
    """The rewrite if it succeeds, and no change if it refuses."""
    return Attempt((rewrite,))


def repeat(rewrite: Strategy) -> Rewrite:
    """The rewrite again and again, until it refuses or changes nothing.

    Refuses if it comes back to an earlier program, keeps growing the program, or never settles.
    """
    return Repeat((rewrite,))


def require_strategy(given: object, user: str) -> None:
    """Raise TypeError unless something can be applied to a program."""
    if isinstance(given, Primitive):
        raise TypeError(f"{user} takes rewrites; call it first, as in {given.__name__}(...)")
    if not callable(given):
        raise TypeError(f"{user} takes rewrites, not {type(given).__name__}")


def is_local(strategy: Strategy) -> bool:
    """Whether a strategy is made of nothing but rules, and so can be applied to one node."""
    if isinstance(strategy, Combinator):
        return all(map(is_local, strategy.parts))
    return isinstance(strategy, Local)


def size_of(node: Tree) -> int:
    """The statements, each as often as it is written, and the distinct nodes."""
    written = fold(node, lambda part, inner: 0 if isinstance(part, Expr) else 1 + sum(inner))
    return written + sum(1 for _ in postorder(node))


def most_growth(size: int) -> int:
    """The size past which rewriting is taken to have run away."""
    return 4096 + 16 * size


def _apply(strategy: Strategy, program: Program) -> Result[Program, Refusal]:
    result = strategy(program)
    if not isinstance(result, Result):
        name = getattr(strategy, "__name__", strategy)
        raise TypeError(f"{name} must return a Result, not {type(result).__name__}")
    return result if isinstance(strategy, Rewrite) else result.bind(verify)


def _settled(start: T, step: Callable[[T], T | None]) -> T:
    """Apply `step` until it gives None or its own argument."""
    current, seen, size = start, {start: 0}, 0
    for rounds in count(1):
        new = step(current)
        if new is None or new == current:
            break
        if new in seen:
            raise Refused(f"a cycle: round {rounds} comes back to {_round(seen[new])}")
        # A traversal repeats at every node, and most nodes settle before they need measuring.
        if rounds > 3:
            size = size or size_of(start)
            if size_of(new) > most_growth(size):
                raise Refused(
                    f"runaway growth: from {size} to {size_of(new)} nodes in {rounds} rounds"
                )
            if rounds > 256 + size:
                raise Refused(f"still changing after {rounds} rounds")
        current, seen[new] = new, rounds
    return current


def _round(number: int) -> str:
    return f"the result of round {number}" if number else "the start"
