"""Some statements of a function, as a function of their own that only ever runs as a kernel."""

import ast
import copy
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any, NoReturn

from loopfold.adt import Const, Map, OpCall, Refusal, Refused, Var
from loopfold.adt.nesting import statements_in
from loopfold.backends.sizes import value_of
from loopfold.jitting.cached_calls import Entry
from loopfold.jitting.kernels import Kernels
from loopfold.jitting.numpy_shortcut import is_worth_a_call
from loopfold.tracing.control.source import function_like
from loopfold.tracing.control.syntax import call, define, get
from loopfold.tracing.trace_call import Arguments, Traced, Untraceable

TOO_SMALL = Refusal(reason="it does too little work to gain from a kernel")
_MANY_ITEMS, _AN_ITEM = 100, 2000
"""Long lists vary from call to call. So a stretch that reads them must save these nanoseconds for
each item, and is not tried again if it does not."""


class Declined(Exception):
    """A stretch was not run."""

    def __init__(self, refusal: Refusal, reached: int | None) -> None:
        self.refusal, self.reached = refusal, reached
        """The place of the statement at which its trace ended, if that is known."""


class Stretch(Kernels):
    """Takes the variables that its statements read, and gives those that are read later.

    Its first statement uses the Flow, which exists only in a trace. So where a kernel would leave
    a call to NumPy, that ends in a NameError before anything has happened.
    """

    _most_variants, _most_refusals, _takes_dask_arrays = 8, 2, False

    def __init__(
        self,
        owner: FunctionType,
        statements: Sequence[ast.stmt],
        inputs: Sequence[str],
        unbound: Iterable[str],
        outputs: Sequence[str],
        declarations: Sequence[ast.stmt],
        backend: str | None,
    ) -> None:
        marks = (ast.Expr(call("reaches", ast.Constant(n))) for n in range(len(statements) + 1))
        body: list[Any] = [s for s in declarations if isinstance(s, ast.Global)]
        # Without this, an unbound variable would be taken for a global.
        body += (ast.AnnAssign(ast.Name(n, ast.Store()), ast.Constant(0), None, 1) for n in unbound)
        for statement in statements:
            body += [ast.copy_location(next(marks), statement), copy.deepcopy(statement)]
        results = ast.Return(ast.Tuple([*map(get, outputs)], ast.Load()))
        body += (ast.copy_location(s, statements[-1]) for s in (next(marks), results))
        definition = define(statements[0], owner.__name__, inputs, body)
        for node in ast.walk(definition):
            match node:
                case ast.Call(ast.Name("super"), []) if "__class__" in inputs:
                    node.args = [get("__class__"), get(owner.__code__.co_varnames[0])]
        super().__init__(function_like(owner, definition, ()), backend, None, may_guess=True)
        self._keeps_order = False
        first, last = statements[0].lineno, statements[-1].end_lineno or 0
        self.lines = owner.__code__.co_filename, first, last
        self.has_work = False
        """Whether it was traced, and does anything to an array."""

    def _compile(self, traced: Traced, watched: frozenset[str]) -> Entry:
        items = sum(reading.how == "item" for reading in traced.readings)
        pays = is_worth_a_call(traced, _AN_ITEM * items if items > _MANY_ITEMS else 0)
        entry = super()._compile(traced, watched) if pays else None
        self.has_work |= any(isinstance(s, Map) for s in statements_in(traced.program.body))
        if entry:
            return entry
        if items > _MANY_ITEMS:
            raise Untraceable(TOO_SMALL, (), (), raised=False)
        work = int(value_of(traced.work, {Var(name): n for name, n in traced.sizes.items()}))
        facts = (*traced.program.assumes, OpCall("less_equal", (traced.work, Const(2 * abs(work)))))
        raise Untraceable(TOO_SMALL, traced.readings, facts, raised=False)

    def _may_break(self) -> bool:
        return True

    def _decline(self, refusal: Refusal, call: Arguments, cause: Refused | None = None) -> NoReturn:
        raise Declined(refusal, getattr(cause, "reached", None))
