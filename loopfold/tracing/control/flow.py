"""What desugared code calls in place of a loop. The choice to capture or to unroll is made here."""

import itertools
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FunctionType
from typing import Any

from loopfold.adt import Const, Refused
from loopfold.tracing.control.branches import Branches
from loopfold.tracing.control.builtins import NO_ITEM, feed
from loopfold.tracing.control.iterables import (
    FOREVER,
    ITERABLES,
    Iteration,
    Steps,
    made,
    steps_of,
    uses_up,
)
from loopfold.tracing.control.loops import CapturedLoop, Site, Variables
from loopfold.tracing.control.places import NOTHING, Place, variables
from loopfold.tracing.control.source import desugared, instructions_in
from loopfold.tracing.inputs import Policy
from loopfold.tracing.known_functions import summed, unwrapped
from loopfold.tracing.operations import Assign, Branch, operations_in
from loopfold.tracing.recording import Recording
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.symbolic_numbers import expression, number
from loopfold.translators.analyses.sites import loops_of

_FEW_STEPS, _MOST_COPIES = 4, 16
"""A loop of so few steps is unrolled, unless that would make more copies of its body than this."""
_FEW_OPERATIONS = 64
"""So is one with no more elementwise operations in all, which then fuse from step to step."""
_MOST_IN_LOOPS = 32
"""Steps seldom fuse across a captured loop. So a short one around them may copy only so many."""
_LONG_LIST, _MOST_LETS = 16, 4


class Flow(Branches):
    """The control flow of one trace."""

    nothing, forever = NOTHING, object()

    def __init__(self, recording: Recording, policy: Policy, captures: bool) -> None:
        super().__init__(recording, captures)
        self._policy, self._copies = policy, 1
        self._in_loops = 0
        """How many operations lie in loops that will stay captured."""
        self._instructions: set[str] = set()
        """Those of all the code that has run. Desugared code leaves `is` to the Flow."""
        self.running: list[Site] = []
        """The captured loops whose bodies are being traced."""
        self.finished: list[Site] = []
        self.outermost: CapturedLoop | None = None
        """The running loop that is inside no other, and no branch."""
        self.is_making_do = False
        """Whether this point is in a loop that is unrolled because it could not be captured."""
        self.reached: int | None = None
        self.deep: set[Hashable] = set()
        """Loops that turned out to be better captured."""
        self.short: set[Hashable] = set()
        """Loops, each with its number of steps, that turned out to be better unrolled."""
        self.tables: list[Any] = []
        """The lists that captured loops run over."""

    def code_for(self, function: FunctionType) -> CodeType:
        """The code to run in place of a function's own."""
        # Desugared code has literals of its own, which `is` could tell from the function's.
        may_differ = self._captures and not self._policy.identities
        code = desugared(function) if may_differ else function.__code__
        self._instructions.update(each.opname for each in instructions_in(code))
        return code

    def reaches(self, place: int) -> None:
        """Note how far a stretch of statements has been traced."""
        self.reached = place

    def finish(self) -> None:
        """Refuse if code that was not desugared may have been misled."""
        self._recording.expect_in(self._recording.root)
        if ("IS_OP" in self._instructions and self._symbols.varying) or (
            self.may_be_none and any(name.endswith("_NONE") for name in self._instructions)
        ):
            raise Uncapturable("`is` may meet a computed value in a function that is not captured")

    def iterable(self, function: Any, /, *args: Any, **options: Any) -> Any:
        """A call in the head of a `for`."""
        if any(unwrapped(function) is known for known in ITERABLES):
            return Iteration(function, args, options)
        return self.callee(function)(*map(made, args), **options)

    def loop(self, where: Any, iterable: Any, mentioned: Any, *groups: Any) -> Iterator[Any]:
        """Gives a loop's body its items: one for all steps, or else each in turn."""
        *places, (more,) = map(variables, groups)
        return self._loop(Site(*where), iterable, Variables(mentioned, *places, more))  # type: ignore[call-arg,arg-type]

    def _loop(self, site: Site, iterable: Any, names: Variables) -> Iterator[Any]:
        self.running.append(site)
        if site in self._policy.unrolled or names.more.get() is False:
            steps = None
        else:
            steps = FOREVER if iterable is self.forever else steps_of(self._recording, iterable)
        count = steps.constant_count() if steps else None
        is_short = count is not None and (
            (
                count <= _FEW_STEPS
                and count * self._copies <= _MOST_COPIES
                and site not in self._policy.kept_rolled
            )
            or (site, count) in self._policy.unrolled
        )
        if steps and not is_short:
            yield from self._captured(site, steps, names)
        self.running.pop()
        if is_short or not steps:
            self._copies *= count or 1
            lets, in_loops = len(loops_of(self._symbols.frames)), self._in_loops
            outside = self.is_making_do
            self.is_making_do |= site in self._policy.unrolled
            yield from self._unrolled(iterable, names)
            self.is_making_do = outside
            self._copies //= count or 1
            is_deep = len(loops_of(self._symbols.frames)) > lets + _MOST_LETS
            is_long = count != 1 and self._in_loops > in_loops + _MOST_IN_LOOPS
            if is_short and (is_deep or is_long):
                self.deep.add(site)

    def _captured(self, site: Site, steps: Steps, names: Variables) -> Iterator[Any]:
        is_entered = self._is_entered(steps, names)
        if site in self._policy.peeled and is_entered and len(steps.counts) < 2:
            yield steps.item(*(0 for _ in steps.counts))
            is_entered = self._is_entered(steps := steps.after_the_first(), names)
        if is_entered is False:
            return
        self._has_joined, in_place = True, site in self._policy.in_place
        loop = CapturedLoop(self._recording, site, steps, names, bool(is_entered), in_place)
        outer, in_loops = self.outermost, self._in_loops
        self.outermost = outer if self._recording.is_capturing else loop
        yield from loop
        self.outermost = outer
        self.finished.append(site)
        inside = list(operations_in(self._recording.block.operations[-1:]))[1:]
        nests = sum(any(view.shape for view in operation.views) for operation in inside)
        is_plain = all(isinstance(operation, Assign | Branch) for operation in inside)
        if is_plain and 0 < nests * (count := steps.constant_count() or 0) <= _FEW_OPERATIONS:
            self.short.add((site, count))
        else:
            self._in_loops = in_loops + len(inside)

    def _is_entered(self, steps: Steps, names: Variables) -> bool | None:
        """Whether a loop is sure to take a step, or to take none."""
        symbols, more = self._symbols, names.more.get()
        answers = [more if type(more) is bool else None] + [
            symbols.decides(expression(number(symbols, n) >= 1))
            if symbols.varies(n)
            else symbols.at_least(n, 1)
            for n in steps.counts
        ]
        return False if False in answers else None if None in answers else True

    def _unrolled(self, iterable: Any, names: Variables) -> Iterator[Any]:
        dead = [p for p in names.changed if p not in (*names.needed, *names.kept, names.more)]
        steps = itertools.repeat(None) if iterable is self.forever else made(iterable)
        for item in () if names.more.get() is False else steps:
            if names.more.get() is True:
                yield item
            elif iterable is self.forever or uses_up(iterable):
                raise Refused(
                    "a loop that Python must run ends on a value that the kernel computes"
                )
            else:
                arms = self._branch(names.more.get(), [names.mentioned, names.more.holder], dead)
                if next(arms):
                    names.more.set(True)
                    yield item
                if next(arms):
                    names.more.set(False)
                next(arms, None)
            if names.more.get() is False:
                return

    def fold(self, combine: Callable[[Any, Any], Any], rows: Any, start: Any) -> Any:
        """`functools.reduce`, as a captured loop."""
        total = [start]
        place, more = Place(id(total), 0, total), Place(id(flag := [True]), 0, flag)
        names = Variables(total, [place], [place], [place], [], more)
        for row in self._loop(Site("", 0, 0, "i"), rows, names):
            total[0] = combine(total[0], row)
        return total[0]

    def reduced(
        self, function: Any, each: Callable[[list[Any]], None], items: Callable[[], Any]
    ) -> Any:
        """`function(items())` for a generator expression, which `each` runs as a loop."""
        starts = {sum: 0, any: False, all: True, max: NO_ITEM, min: NO_ITEM}
        builtin = sum if function is summed else function
        if not any(builtin is known for known in starts):
            return function(items())
        each(state := [starts[builtin], builtin])
        if state[0] is NO_ITEM:
            return builtin(())
        return self.bound(state[0], NO_ITEM)

    def feed(self, state: list[Any], item: Any) -> Any:
        """Take one more item into a total, and say whether that settles it."""
        total, builtin = state
        state[0] = feed(self._recording, builtin, total, item)
        return state[0] if builtin is any else builtin is all and self.denial(state[0])

    def rows_of(self, items: Any) -> Steps | None:
        """A long tuple or list of numbers, as a table."""
        is_long = type(items) in (tuple, list) and len(items) >= _LONG_LIST
        if not is_long or (lookup := self.table(items)) is None:
            return None
        self.tables.append(items)
        return Steps((Const(len(items)),), lookup)
