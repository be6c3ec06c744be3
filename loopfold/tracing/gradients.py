"""Tracing a gradient: the function is recorded in a block, whose statements are differentiated."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from loopfold.adt import Alloc, Body, Load, Param, Program, Refusal, Refused, Stmt, Store, Tensor
from loopfold.adt.nesting import statements_in
from loopfold.tracing.constructors import as_scalar_type
from loopfold.tracing.containers import items_of, rebuilt
from loopfold.tracing.control.either import Either, cases_of, scalar_type
from loopfold.tracing.cupy_names import is_array
from loopfold.tracing.messages import users_place
from loopfold.tracing.operations import Block, Nests, Operation, Translated
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import result_type
from loopfold.tracing.symbolic_numbers import Number, expression, is_python_number, pinned, varies
from loopfold.tracing.tracer import Tracer, apply, tracer_for, view_of
from loopfold.tracing.views import Buffer, View
from loopfold.translators.analyses.accesses import touches, writes
from loopfold.translators.analyses.variables import replaced
from loopfold.translators.derivatives import NoDerivative, with_gradients
from loopfold.translators.derivatives.nests import Builder, perfect_nest

Place = tuple[str | None, int | None]


class Derivative:
    """The base of what `grad` returns, by which tracing knows that class."""


def checked_argnums(function: Any, argnums: Any) -> int | tuple[int, ...]:
    """One place or a tuple of them, or else a TypeError."""
    if not callable(function):
        raise TypeError(f"a gradient is of a function, not of {type(function).__name__}")
    numbers = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
    if any(type(n) is not int for n in numbers):
        raise TypeError(f"argnums must be an integer or a tuple of them, not {argnums!r}")
    return argnums if type(argnums) is int else numbers


def inner_gradient(
    recording: Recording, function: Any, argnums: Any, has_value: bool, has_aux: bool, _backend: Any
) -> Callable[..., Any]:
    """What `grad` gives to traced code."""
    places = checked_argnums(function, pinned(argnums))
    return partial(trace_gradient, recording, function, places, has_value, has_aux)


def differentiated(
    function: Any, argnums: Any, has_value: bool, has_aux: bool, /, *args: Any, **kwargs: Any
) -> Any:
    """What traced code calls for a gradient. It runs for real only after a kernel has a doubt."""
    run_on_copies(function, args, kwargs)
    raise Refused("a number went beyond what a kernel can compute, and Python gives no gradient")


def run_on_copies(function: Any, args: Any, kwargs: Any) -> None:
    """Let NumPy raise its own error, if there is one."""
    args, kwargs = _each(lambda x: x.copy() if is_array(x) else x, (args, kwargs))
    function(*args, **kwargs)


def _each(change: Callable[[Any], Any], value: Any) -> Any:
    """New containers, even for one that is met twice, with each leaf changed."""
    items = items_of(value)
    return change(value) if items is None else rebuilt(value, [_each(change, x) for x in items])


def trace_gradient(recording: Recording, /, *args: Any, **kwargs: Any) -> Any:
    """`differentiated`, on stand-ins."""
    try:
        return _Gradient(recording).of(*args[:4], args[4:], kwargs)  # type: ignore[call-arg]
    except Exception as error:
        recording.failure = recording.failure or error
        raise


class _Gradient:
    """One gradient, while it is traced."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._outer = recording, recording.block
        self._copies: list[View] = []
        """What the function gets for each array argument."""
        self._start = next(recording.clock)
        self._gradients: dict[Buffer, View] = {}
        self._places: dict[int, Place] = {}

    def of(
        self, function: Any, argnums: Any, has_value: bool, has_aux: bool, args: Any, kwargs: Any
    ) -> Any:
        recording = self._recording
        if recording.is_lazy:
            raise Refused("a gradient is not taken of dask arrays; compute them first")
        chosen = [argnums] if type(argnums) is int else list(argnums)
        if not all(-len(args) <= n < len(args) for n in chosen):
            raise Refused(f"argnums is {argnums}; the call has {len(args)} arguments by position")
        chosen = [n % len(args) for n in chosen]
        block = recording.open()
        varied = {n: _each(partial(self._varied, n), args[n]) for n in dict.fromkeys(chosen)}
        own = [varied[n] if n in varied else _each(self._copied, x) for n, x in enumerate(args)]
        gradients = {n: _each(self._gradient_of, x) for n, x in varied.items()}
        keywords = _each(self._copied, kwargs)
        watcher = recording.on_record
        recording.on_record = partial(self._note, watcher)
        recording.open_gradients += 1
        returned = function(*own, **keywords)
        recording.open_gradients -= 1
        if has_aux and not (type(returned) in (tuple, list) and len(returned) == 2):
            raise Refused("has_aux is set; the function must return a pair")
        value = self._result(returned[0] if has_aux else returned)
        aux = _each(self._carried_out, returned[1]) if has_aux else None
        recording.on_record = watcher
        recording.move_to(self._outer)
        results = (value, *self._gradients.values())
        translate = partial(self._translate, block, value)
        recording.record(Translated(block, tuple(self._copies), results, translate))
        asked = tuple(gradients[n] for n in chosen)
        gradient = asked[0] if type(argnums) is int else asked
        result = tracer_for(recording, value)
        if has_value:
            return ((result, aux) if has_aux else result), gradient
        return (gradient, aux) if has_aux else gradient

    def _note(self, watcher: Callable[[Operation], None], operation: Operation) -> None:
        self._places[id(operation)] = users_place()
        watcher(operation)

    def _copied(self, leaf: Any) -> Any:
        """The function may write to its arguments, and two of them may be one array."""
        if type(leaf) is not Tracer:
            return leaf
        self._copies.append(own := self._recording.copy(view_of(leaf)))
        own.buffer.called = True  # Its Tensor then has the axes of the array.
        return tracer_for(self._recording, own)

    def _varied(self, place: int, leaf: Any) -> Any:
        """A stand-in that only the kernel knows, so that Python cannot quietly compute with it."""
        if leaf is None:
            return None
        if (view := self._as_array(leaf)) is None or view.dtype.kind != "f":
            raise Refused(
                f"argument {place} holds {self._kind(leaf)}; only floats have derivatives"
            )
        own = self._copied(tracer_for(self._recording, view))
        if not is_python_number(leaf):
            return own
        return Number(self._recording.symbols, self._recording.number_in(view_of(own)))

    def _gradient_of(self, leaf: Any) -> Any:
        if leaf is None:
            return None
        cells = (x for x in self._copies if x.buffer.is_cell and x.at(()) is expression(leaf))
        view = view_of(leaf) if type(leaf) is Tracer else next(cells)
        gradient = self._recording.empty(view.dtype, view.shape, view.buffer.order, self._outer)
        gradient.buffer.called = True
        self._gradients[view.buffer] = gradient = replace(gradient, scalar=view.scalar)
        return tracer_for(self._recording, gradient)

    def _result(self, returned: Any) -> View:
        if (view := self._as_array(returned)) is None or view.shape or view.dtype.kind != "f":
            kind = self._kind(returned)
            raise Refused(f"the function returns {kind}; a gradient is of one real number")
        return replace(view_of(self._carried_out(tracer_for(self._recording, view))), scalar=True)

    def _carried_out(self, leaf: Any) -> Any:
        """A value in memory that outlives the block."""
        is_computed = type(leaf) in (Tracer, Either) or varies(leaf)
        if not is_computed or (view := self._as_array(leaf)) is None:
            return leaf
        kept = self._recording.empty(view.dtype, view.shape, home=self._outer)
        self._recording.move(view, kept)
        return tracer_for(self._recording, replace(kept, scalar=view.scalar))

    def _as_array(self, value: Any) -> View | None:
        """An array or a number. One whose type depends on the path gets the widest."""
        options = [option for _, option in cases_of(value)]
        if type(value) is Tracer:
            return view_of(value)
        if not all(map(scalar_type, options)):
            return None
        dtype = result_type(options)
        number = apply(self._recording, as_scalar_type, dtype.type, value)
        return replace(view_of(number), scalar=True)

    def _kind(self, value: Any) -> str:
        if type(value) is Tracer and value.ndim:
            shape = self._recording.symbols.concrete(view_of(value).shape)
            return f"an array of {value.dtype} with the shape {shape}"
        return f"a value of type {cases_of(value)[0][1].__class__.__name__}"

    def _translate(
        self, block: Block, value: View, statements: list[Stmt], nests: Nests
    ) -> list[Stmt]:
        """The statements of the block, then those of the gradients."""
        copies = {_tensor(view.buffer) for view in self._copies}
        first_writes = (next(n for n, s in enumerate(statements) if x in writes(s)) for x in copies)
        copying = statements[: max(first_writes, default=-1) + 1]
        # The temporaries count as results, since the function may have stored one in an object.
        allocs = [s for s in statements[len(copying) :] if isinstance(s, Alloc)]
        body = Body(s for s in statements[len(copying) :] if not isinstance(s, Alloc))
        gradients = {_tensor(x): _tensor(g.buffer) for x, g in self._gradients.items()}
        outside = sorted(touches(body) | {*gradients, *gradients.values()}, key=lambda x: x.name)
        params = tuple(Param(x, "inout") for x in outside)
        facts = self._recording.symbols.assumptions()
        program = Program("gradient", params, body.statements, facts)
        build = _Builder(program, self._recording)
        # Whatever else the function writes to, such as a global, it has a copy of that too.
        shared = {x.tensor for x in block.written if x.birth < self._start} - copies
        originals = {build.renamed(x): x for x in outside if x in shared}
        body = replaced(body, {x: own for own, x in originals.items()})
        private = (s for own, x in originals.items() for s in build.copy(own, x))
        program = program.with_body([*private, *body.statements])
        try:
            both = with_gradients(program, _tensor(value.buffer), gradients, build).body
        except NoDerivative as refused:
            file, line = self._place_of(replaced(refused.statement, originals), nests)
            reason = f"{refused.refusal.reason}; write that step with other functions"
            raise Refused(Refusal(reason=reason, file=file, line=line)) from None
        return _without_idle_copies(copying, Body([*allocs, *both]))

    def _place_of(self, statement: Stmt, nests: Nests) -> Place:
        """The line that made a statement, or else the first that writes the same tensors."""
        made = ((s, operation) for operation, nest in nests for s in statements_in(nest))
        writers = [pair for pair in made if writes(pair[0]) == writes(statement)]
        _, operation = max(writers, key=lambda pair: pair[0] is statement, default=(None, None))
        return self._places.get(id(operation), (None, None))


class _Builder(Builder):
    """Its names are new to the whole trace."""

    def __init__(self, program: Program, recording: Recording) -> None:
        super().__init__(program)
        self._recording = recording

    def fresh(self, hint: str) -> str:
        return self._recording.name(hint)


def _without_idle_copies(copying: list[Stmt], rest: Body) -> list[Stmt]:
    """Read an argument itself where its copy is never written."""
    originals, idle = dict[Tensor, Tensor](), set[Stmt]()
    for statement in copying:
        match perfect_nest(statement)[1]:
            case Store(own, at, Load(x, place)) if (own.shape, at) == (x.shape, place):
                if Alloc(own) in copying and not {own, x} & writes(rest):
                    originals[own] = originals.get(x, x)
                    idle |= {Alloc(own), statement}
    kept = Body([*(s for s in copying if s not in idle), rest])
    return list(replaced(kept, originals).statements)


def _tensor(buffer: Buffer) -> Tensor:
    assert buffer.tensor is not None
    return buffer.tensor
