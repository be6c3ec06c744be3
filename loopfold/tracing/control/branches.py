"""What desugared code calls in place of `if`, `and`, `or` and `raise`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from loopfold.adt.index import TRUE
from loopfold.tracing.control.junctions import Junction
from loopfold.tracing.control.places import NOTHING, UNBOUND, Place, Shared, Snapshot, variables
from loopfold.tracing.control.values import Values
from loopfold.tracing.python_arithmetic import opposite
from loopfold.tracing.recording import Recording
from loopfold.tracing.symbolic_numbers import expression, is_python_number


class Branches(Values):
    """Runs one arm where the test is known, and else records both."""

    def __init__(self, recording: Recording, captures: bool) -> None:
        super().__init__(recording, captures)
        self.shared = Shared()
        """The copies of the containers from outside."""

    def both(self, first: Any, second: Callable[[], Any]) -> Any:
        """`first and second()`."""
        return self.choose(first, second, lambda: False if _is_bool(first) else first, second)

    def one_of(self, first: Any, second: Callable[[], Any]) -> Any:
        """`first or second()`."""
        return self.choose(first, lambda: True if _is_bool(first) else first, second, second)

    def choose(
        self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any], *reached: Any
    ) -> Any:
        """`then() if test else otherwise()`."""
        result = [NOTHING]
        arms = self._branch(test, [result, then, otherwise, *reached], ())
        for arm in (then, otherwise):
            if next(arms):
                result[0] = arm()
        next(arms, None)
        return result[0]

    def branch(self, test: Any, mentioned: Any, dead: Any) -> Iterator[bool]:
        """Says for each arm of an `if` whether to run it."""
        return self._branch(test, [mentioned], variables(dead), variables(mentioned))

    def takes(self, arms: Iterator[bool]) -> bool:
        """The next answer of `branch`."""
        return next(arms, False)

    def _branch(
        self, test: Any, roots: list[Any], dead: Iterable[Place], named: Iterable[Place] = ()
    ) -> Iterator[bool]:
        if type(test := self.truth(test)) is bool:
            yield from (test, not test)
            return
        recording, outer, condition = self._recording, self._recording.block, expression(test)
        before, self._has_joined = Snapshot([*roots, self.shared]), True
        junction, arms = Junction(recording, before), []
        for fact in (condition, opposite(condition)):
            block = recording.open(fact)
            yield True
            recording.expect_in(block)
            recording.move_to(outer)
            arms.append((fact, block, {**before.undo(named), **dict.fromkeys(dead, UNBOUND)}))
        if not any(block.raises for _, block, _ in arms):
            return junction.join(condition, arms)
        # An arm that raises needs no code: the kernel has a doubt, and goes on with the other.
        fact, block, changes = min(arms, key=lambda arm: arm[1].raises)
        self._symbols.require(fact)
        recording.absorb(block)
        for place, value in changes.items():
            place.set(value)

    def raises_now(self) -> bool:
        """Whether a `raise` is sure to be reached. If not, the kernel will have a doubt there."""
        if self._recording.is_capturing:
            self._recording.doubt((), (), lambda _: TRUE)
            self._recording.block.raises = True
        return not self._recording.is_capturing


def _is_bool(value: Any) -> bool:
    return is_python_number(value) and value.__class__ is bool
