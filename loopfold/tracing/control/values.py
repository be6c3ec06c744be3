"""What desugared code calls where Python would ask for a value that only the kernel has."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from loopfold.adt.index import product
from loopfold.tracing.containers import leaves
from loopfold.tracing.control import choices
from loopfold.tracing.control.builtins import ON_NUMBERS, ON_SEVERAL
from loopfold.tracing.control.either import (
    Either,
    cases_of,
    either,
    is_scalar,
    kind_of,
    scalar_type,
)
from loopfold.tracing.control.growing import Growing
from loopfold.tracing.control.places import UNBOUND
from loopfold.tracing.known_functions import is_builtin, summed
from loopfold.tracing.python_arithmetic import opposite, truth
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import RULES, as_python_integer, as_view, scalar_if_0d
from loopfold.tracing.sameness import is_numpy_number
from loopfold.tracing.sizes import ONE
from loopfold.tracing.symbolic_numbers import (
    Number,
    expression,
    is_python_number,
    number,
    on_each_call,
    varies,
)
from loopfold.tracing.tracer import Tracer, tracer_for, view_of


def _is_no_nan(value: Any) -> bool:
    return is_python_number(value) and (
        isinstance(value, int) or (type(value) is float and value == value)
    )


class Values:
    """Tests, indices and builtins."""

    def __init__(self, recording: Recording, captures: bool) -> None:
        self._recording, self._symbols, self._captures = recording, recording.symbols, captures
        self._has_joined = self.may_be_none = False
        """Whether there may be an Either by now, and one with None among its alternatives."""

    def truth(self, value: Any) -> Any:
        """`bool(value)`, which stays symbolic if only the kernel knows it."""
        if type(value) is Either:
            return self.for_each_choice(self.truth, value)
        if type(value) is Growing:
            return self.truth(value.length())
        if type(value) is Tracer and self._captures:
            if not self._symbols.expect_equal(product(view_of(value).shape), ONE):
                raise ValueError("the truth value of an array is ambiguous")
            return Number(self._symbols, truth(self._recording.number_in(view_of(value))))
        if not varies(value):
            return bool(value)
        condition = truth(expression(value))
        if self._symbols.proves(condition):
            return True
        return not self._symbols.proves(opposite(condition)) and Number(self._symbols, condition)

    def denial(self, value: Any) -> Any:
        """`not value`."""
        return number(self._symbols, opposite(expression(self.truth(value))))

    def is_same(self, a: Any, b: Any) -> Any:
        """`a is b`, where one is a constant of which Python has just one."""
        if Either in (type(a), type(b)):
            return choices.for_each(self._recording, self.is_same, (a, b), {}, True, deep=False)
        alike = Number in (type(a), type(b)) and a.__class__ is b.__class__ not in (float, complex)
        return a == b if alike else a is b

    def is_in(self, item: Any, container: Any) -> Any:
        """`item in container`."""
        kind = type(container)
        if kind is range and varies(item) and isinstance(item, int):
            place, rest = divmod(item - container.start, container.step)
            return (rest == 0) & (place >= 0) & (place < len(container))
        is_plain = kind in (tuple, list) or (kind in (set, frozenset) and varies(item))
        if (
            is_plain
            and self._is_computed(item)
            and is_scalar(item)
            and all(map(_is_no_nan, container))
        ):
            return reduce(operator.or_, (self.truth(item == x) for x in container), False)
        return item in container

    def bound(self, value: Any, unbound: Any = UNBOUND) -> Any:
        """A variable's value, on the paths where it has one."""
        if type(value) is not Either:
            return value
        for condition in (condition for condition, each in cases_of(value) if each is unbound):
            self._symbols.require(opposite(condition))
        cases = [case for case in cases_of(value) if case[1] is not unbound]
        cases = [case for case in cases if not self._symbols.proves(opposite(case[0]))] or cases
        return either(self._recording, cases)

    def table(self, items: Any) -> Callable[[Any], Any] | None:
        """A way to index a list of numbers of one type by an integer that the kernel computes."""
        if type(items) not in (tuple, list) or not all(map(scalar_type, items)):
            return None
        if len({*map(kind_of, items)}) != 1:
            return None
        numbers = [view_of(x) if type(x) is Tracer else x for x in items]
        make = RULES[np.stack] if Number in map(type, items) else as_view
        table = tracer_for(self._recording, make(self._recording, numbers))
        if not is_python_number(items[0]):
            return partial(operator.getitem, table)
        return lambda k: Number(self._symbols, self._recording.number_in(view_of(table[k])))

    def item(self, container: Any, key: Any) -> Any:
        """`container[key]`."""
        lookup = self.table(container) if self._is_computed(key) else None
        return lookup(+key if varies(key) else self.integer(key)) if lookup else container[key]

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
                is_unchanged = len(args) == 1 and args[0].__class__ is function
                return args[0] if is_unchanged else on_each_call(function, *args)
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
