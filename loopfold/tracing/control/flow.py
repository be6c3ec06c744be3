"""What desugared code calls in place of Python's own loops, branches and tests."""

import itertools
import math
import operator
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial, reduce
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from loopfold.adt import Const, Expr, Refused
from loopfold.adt.index import TRUE, product
from loopfold.tracing.containers import leaves, map_leaves
from loopfold.tracing.control import choices
from loopfold.tracing.control.builtins import ON_NUMBERS, ON_SEVERAL
from loopfold.tracing.control.either import Either, cases_of, either, is_scalar
from loopfold.tracing.control.growing import Growing
from loopfold.tracing.control.iterables import ITERABLES, Iteration, Steps, made, steps_of, uses_up
from loopfold.tracing.control.junctions import Junction
from loopfold.tracing.control.loops import CapturedLoop, Site, Variables
from loopfold.tracing.control.places import NOTHING, UNBOUND, Place, Shared, Snapshot, variables
from loopfold.tracing.control.source import desugared
from loopfold.tracing.inputs import Policy
from loopfold.tracing.known_functions import is_builtin, summed, unwrapped
from loopfold.tracing.python_arithmetic import opposite, truth
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import as_python_integer, as_view, scalar_if_0d
from loopfold.tracing.sameness import is_numpy_number
from loopfold.tracing.sizes import ONE, Uncapturable
from loopfold.tracing.symbolic_numbers import (
    Number,
    expression,
    is_python_number,
    number,
    on_each_call,
    varies,
)
from loopfold.tracing.tracer import Tracer, tracer_for, view_of

_FEW_STEPS, _MOST_COPIES = 4, 16
"""A loop of so few steps is unrolled, unless that would make more copies of its body than this."""
_LONG_LIST = 16


class Flow:
    """The control flow of one trace."""

    nothing, forever = NOTHING, object()

    def __init__(self, recording: Recording, policy: Policy, captures: bool) -> None:
        self._recording, self._symbols, self._policy = recording, recording.symbols, policy
        self._captures = captures
        self.shared = Shared()
        """The copies of the containers from outside."""
        self.running: list[Site] = []
        """The captured loops whose bodies are being traced."""
        self.finished: list[Site] = []
        self._copies = 1
        self._has_plain_code = self._has_joined = self._has_objects = False

    def code_for(self, function: FunctionType) -> CodeType:
        """The code to run in place of a function's own."""
        # Desugared code has literals of its own, which `is` could tell from the function's.
        code, is_complete = function.__code__, False
        if self._captures and not self._policy.identities:
            code, is_complete = desugared(code, function.__globals__)
        self._has_plain_code |= not is_complete
        return code

    def finish(self) -> None:
        """Refuse if code that was not desugared may have been misled."""
        if self._recording.is_capturing:
            raise Refused("an error was caught in a loop or a branch")
        if self._has_plain_code and self._has_objects:
            raise Uncapturable("a function with no source at hand may be given None, or not")

    def existing(self, snapshot: Snapshot) -> Container[int]:
        """The identities of the containers that were there before a construct."""
        return _Existing(snapshot, self.shared)

    # Tests

    def truth(self, value: Any) -> Any:
        """`bool(value)`, which stays symbolic if only the kernel knows it."""
        if type(value) is Either:
            return self.for_each_choice(self.truth, value)
        if type(value) is Tracer and self._captures:
            if not self._symbols.expect_equal(product(view_of(value).shape), ONE):
                raise ValueError("the truth value of an array is ambiguous")
            return Number(self._symbols, truth(self._recording.number_in(view_of(value))))
        if not varies(value):
            return bool(value)
        condition = truth(expression(value))
        known = (
            answer
            for answer, c in ((True, condition), (False, opposite(condition)))
            if self._symbols.proves(c)
        )
        return next(known, Number(self._symbols, condition))

    def denial(self, value: Any) -> Any:
        """`not value`."""
        return number(self._symbols, opposite(expression(self.truth(value))))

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

    def is_same(self, a: Any, b: Any) -> Any:
        """`a is b`, where one is a constant of which Python has just one."""
        if Either in (type(a), type(b)):
            return choices.for_each(self._recording, self.is_same, (a, b), {}, True, deep=False)
        alike = Number in (type(a), type(b)) and a.__class__ is b.__class__ is not float
        return a == b if alike else a is b

    def is_in(self, item: Any, container: Any) -> Any:
        """`item in container`."""
        if not (type(container) in (tuple, list) and self._is_computed(item) and is_scalar(item)):
            return item in container
        if not all(type(x) in (bool, int, float) and x == x for x in container):
            return item in container
        return reduce(operator.or_, (self.truth(item == x) for x in container), False)

    # Branches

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
        junction, arms = Junction(recording, self.existing(before)), []
        for fact in (condition, opposite(condition)):
            block = recording.open(fact)
            yield True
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

    def bound(self, value: Any) -> Any:
        """A variable's value, on the paths where it has one."""
        if type(value) is not Either:
            return value
        cases = [case for case in cases_of(value) if not self._symbols.proves(opposite(case[0]))]
        for condition, each in cases:
            if each is UNBOUND:
                self._symbols.require(opposite(condition))
        cases = [case for case in cases if case[1] is not UNBOUND] or [
            case for case in cases_of(value) if case[1] is not UNBOUND
        ]
        self._has_objects |= any(type(v) is not Tracer and not is_scalar(v) for _, v in cases)
        return either(self._recording, cases)

    # Loops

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
        if names.more.get() is False:
            return
        self.running.append(site)
        steps = None
        if site not in self._policy.unrolled:
            steps = (
                Steps((), lambda: None)
                if iterable is self.forever
                else steps_of(self._recording, iterable)
            )
        counts = [int(n.value) for n in (steps.counts if steps else ()) if isinstance(n, Const)]
        copies = (
            math.prod(counts) if steps and counts and len(counts) == len(steps.counts) else None
        )
        if steps is None or (
            copies is not None and copies <= _FEW_STEPS and copies * self._copies <= _MOST_COPIES
        ):
            self.running.pop()
            self._copies *= (factor := max(copies or 1, 1))
            yield from self._unrolled(iterable, names)
            self._copies //= factor
            return
        entered = [self._is_entered(count) for count in steps.counts] + [
            names.more.get() is True or None
        ]
        if False not in entered:
            self._has_joined = True
            yield from CapturedLoop(
                self._recording, site, steps, names, all(entered), site in self._policy.in_place
            )
            self.finished.append(site)
        self.running.pop()

    def _is_entered(self, count: Expr) -> bool | None:
        if not self._symbols.varies(count):
            return self._symbols.at_least(count, 1)
        return self._symbols.decides(expression(number(self._symbols, count) >= 1))

    def _unrolled(self, iterable: Any, names: Variables) -> Iterator[Any]:
        dead = [p for p in names.changed if p not in (*names.needed, *names.kept, names.more)]
        for item in itertools.repeat(None) if iterable is self.forever else made(iterable):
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

    def fold(self, combine: Callable[[Any, Any], Any], array: Any, *start: Any) -> Any:
        """`functools.reduce` over the rows of an array."""
        total = [start[0] if start else array[0]]
        place, more = Place(id(total), 0, total), Place(id(flag := [True]), 0, flag)
        rows = array if start else array[1:]
        for row in self._loop(
            Site("", 0, 0, "i"), rows, Variables(total, [place], [place], [place], [], more)
        ):
            total[0] = combine(total[0], row)
        return total[0]

    def rows_of(self, items: Any) -> Steps | None:
        """A long tuple or list of numbers, as a table."""
        if (lookup := self._table(items)) is None or len(items) < _LONG_LIST:
            return None
        return Steps((Const(len(items)),), lookup)

    def _table(self, items: Any) -> Callable[[Any], Any] | None:
        """Numbers that cannot change: the function may not change a list from outside."""
        if not (
            type(items) is tuple or (type(items) is list and any(items is x for x in self.shared))
        ):
            return None
        kinds = {item.__class__ if type(item) is not Either else None for item in items}
        if len(kinds) != 1 or not all(map(is_scalar, items)):
            return None
        table = tracer_for(self._recording, as_view(self._recording, map_leaves(_lowered, items)))
        if not is_python_number(items[0]):
            return table.__getitem__  # type: ignore[no-any-return]
        return lambda k: Number(self._symbols, self._recording.number_in(view_of(table[k])))

    # Values

    def item(self, container: Any, key: Any) -> Any:
        """`container[key]`."""
        is_looked_up = type(container) in (tuple, list) and self._is_computed(key)
        lookup = self._table(container) if is_looked_up else None
        return lookup(self.integer(key)) if lookup else container[key]

    def integer(self, value: Any) -> Any:
        """A Python int for any integer that could be an index."""
        if type(value) is Either:
            return self.for_each_choice(self.integer, value) if is_scalar(value) else value
        if type(value) is Tracer and self._captures:
            found = as_python_integer(self._recording, view_of(value))
            return found if type(found) is Number else value
        return int(value) if isinstance(value, np.integer) and is_numpy_number(value) else value

    def key(self, key: Any) -> Any:
        """An index, with Python's integers for those of NumPy's that pick a view."""
        if type(key) is tuple:
            return tuple(map(self.key, key))
        if type(key) is slice:
            return slice(*map(self.integer, (key.start, key.stop, key.step)))
        is_scalar_view = (
            type(key) is Tracer and view_of(key).scalar and self._recording.is_capturing
        )
        return self.integer(key) if is_scalar_view or type(key) is Either else key

    def to_array(self, value: Any) -> Any:
        """A NumPy scalar as a traced one."""
        return tracer_for(self._recording, scalar_if_0d(as_view(self._recording, value)))

    def _is_computed(self, value: Any) -> bool:
        return type(value) in (Tracer, Either) or varies(value)

    def callee(self, function: Any) -> Any:
        """What a call in desugared code runs."""
        return partial(self._builtin, function) if is_builtin(function) else function

    def _builtin(self, function: Any, /, *args: Any, **options: Any) -> Any:
        several = ON_SEVERAL.get(sum if function is summed else function)
        if several and args and not options:
            return several(self._recording, *args)
        if Either in map(type, args):
            return choices.for_each(
                self._recording, partial(self._builtin, function), args, options, deep=False
            )
        if function in ON_NUMBERS and not options:
            if any(map(self._is_computed, args)):
                return ON_NUMBERS[function](self._recording, *args)
            if Number in map(type, args) and all(map(is_python_number, args)):
                return (
                    args[0]
                    if args[0].__class__ is function and len(args) == 1
                    else on_each_call(function, *args)
                )
        return function(*args, **options)

    def has_choices(self, args: Any, options: Any) -> bool:
        """Whether any argument stands for one of several values, or for a list that grew."""
        return self._has_joined and any(
            type(x) in (Either, Growing) for x in leaves((args, options))
        )

    def for_each_choice(self, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """A call, made for each alternative of its arguments."""
        return choices.for_each(self._recording, function, args, options)

    def apply(self, rule: Any, args: Any, options: Any) -> Any:
        """A rule, for arguments that `has_choices`."""
        return choices.apply_rule(self._recording, rule, args, options)


class _Existing:
    def __init__(self, snapshot: Snapshot, shared: Shared) -> None:
        self._snapshot, self._shared = snapshot, shared

    def __contains__(self, address: object) -> bool:
        return address in self._snapshot.objects or address in [*map(id, self._shared)]


def _is_bool(value: Any) -> bool:
    return is_python_number(value) and value.__class__ is bool


def _lowered(value: Any) -> Any:
    return view_of(value) if type(value) is Tracer else value
