"""The code of a cached call: recheck all that the trace read, allocate, run, build the result.

A small call has a few microseconds for this, so it is generated as one straight function. Values
and names from the user's code reach that function as constants, and never as source text.
Each check makes the next one safe, so it catches nothing that a signal handler might raise.
"""

import sys
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from traceback import walk_tb
from typing import Any, NoReturn

import numpy as np
from numpy.lib.stride_tricks import as_strided

from loopfold.adt import (
    OPERATORS,
    Const,
    DType,
    Expr,
    OpCall,
    Param,
    Refusal,
    Refused,
    Tensor,
    Var,
    postorder,
)
from loopfold.adt.intervals import LARGEST_SIZE
from loopfold.backends import Kernel, devices, memory
from loopfold.backends.kernel import with_copies
from loopfold.tracing import guards, results
from loopfold.tracing.containers import items_of
from loopfold.tracing.guards import Reading
from loopfold.tracing.sameness import is_same
from loopfold.tracing.trace_call import Traced, Untraceable
from loopfold.translators.lowering.machine_types import is_emulated

Entry = Callable[[tuple[Any, ...], dict[str, Any]], Any]
MISS = object()
"""What an Entry returns for a call that its kernel does not serve."""
OVERLAP = object()
"""What it returns where an argument that is written shares memory with another."""
CHANGED = Refusal(reason="what it reads from outside changed while it was traced")

_TWINNED = (DType.I64, DType.U64)
_FUNCTIONS = {"maximum": "max", "minimum": "min", "f64": "float"}


def make_entry(
    function: Callable[..., Any],
    traced: Traced,
    kernel: Kernel,
    conditions: Sequence[Expr],
    plain_if: Expr | None,
    reordered: bool,
) -> Entry:
    """The function that serves calls like the traced one, for which `conditions` also hold.

    Where `plain_if` holds too, it calls the function itself. So it does after an error from a
    kernel that may have `reordered` its writes and its Calls.
    """
    code = _Code(function, traced.readings, kernel.on_device)
    params = list(zip(traced.program.params, traced.sources, strict=True))
    given = [(param, code.names[source]) for param, source in params if isinstance(source, Reading)]
    for fact in (*traced.program.assumes, *conditions):
        code.miss_if(f"not {code.expression(fact)}")
    code.check_written(given, traced.copyable)
    if plain_if is not None:
        code.lines.append(f"if {code.expression(plain_if)}: return plain(*args, **kwargs)")
    if traced.long_long and any(p.tensor.dtype in _TWINNED for p, _ in params if p.mode == "out"):
        code.learn_types(traced.returned)
    arrays = [code.argument(param, source) for param, source in params]
    sizes = [code.expression(size) for size in kernel.sizes]
    launch = f"{code.constant(kernel.unchecked)}({_tuple(arrays)}, {_tuple(sizes)})"
    if traced.alarm is None and not (reordered or traced.stops_midway):
        code.lines.append(launch)
    else:
        written = [name for param, name in given if param.mode == "inout"]
        code.launch_on_trial(launch, traced.alarm, written)
    return _finished(code, traced)


def make_refusing_entry(function: Callable[..., Any], refused: Untraceable) -> Entry:
    """An Entry that gives the Refusal, for the calls whose traces would end the same way."""
    code = _Code(function, refused.readings)
    for fact in refused.facts:
        code.miss_if(f"not {code.expression(fact)}")
    return code.returning(code.constant(refused.refusal))


def make_lazy_entry(
    function: Callable[..., Any], traced: Traced, launch: Callable[..., Sequence[Any]]
) -> Entry:
    """An Entry that gets its Out arrays from `launch`, given the values of the other parameters."""
    code = _Code(function, traced.readings)
    params = list(zip(traced.program.params, traced.sources, strict=True))
    given = [(param, code.argument(param, s)) for param, s in params if param.mode != "out"]
    made = code.local(f"{code.constant(launch)}{_tuple([name for _, name in given])}")
    code.outputs = [code.local(f"{made}[{n}]") for n in range(len(params) - len(given))]
    code.namespace["window"] = _no_window
    return _finished(code, traced)


def _no_window(*_: Any) -> NoReturn:
    raise Refused("it returns a view of an argument or of another result")


def _finished(code: "_Code", traced: Traced) -> Entry:
    for effect in traced.effects:
        code.result(effect)
    code.lines += [f"{code.constant(notice.give)}()" for notice in traced.notices]
    return code.returning(code.result(traced.returned))


def _is_from_a_signal_handler(error: Exception) -> bool:
    """No other code of the user's runs inside a kernel."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    packages = {name.partition(".")[0] for name in modules}
    return not packages <= {"loopfold", "numpy", "scipy", "cupy", *sys.stdlib_module_names}


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _window(base: Any, start: Any, shape: Any, steps: Any, writeable: bool) -> Any:
    first = base[(*(slice(place, None) for place in start), ...)]
    strides = [step * base.itemsize for step in steps]
    if devices.is_on_device(base):
        return devices.require_cupy().lib.stride_tricks.as_strided(first, shape, strides)
    return as_strided(first, shape, strides, writeable=writeable)


def _spaced(array: Any, steps: Sequence[int] = ()) -> Any:
    """A copy with these gaps and directions, or else with the array's own."""
    xp = devices.require_cupy() if devices.is_on_device(array) else np
    steps = steps or [stride // array.itemsize for stride in array.strides]
    copy = memory.strided(xp.empty, array.shape, steps, array.dtype)
    copy[...] = array
    return copy


def _output_types(returned: results.Returned, value: Any) -> dict[int, Any]:
    """The dtype that each output has in a value that NumPy made."""
    match returned:
        case results.Output(place):
            return {place: value.dtype}
        case results.Window(base, part=None):
            return _output_types(base, value)
        case results.Collection(_, parts):
            return dict(ChainMap(*map(_output_types, parts, items_of(value) or ())))
    return {}


class _Code:
    """The lines of an Entry, and the constants that they name."""

    def __init__(
        self, function: Callable[..., Any], readings: Sequence[Reading], on_device: bool = False
    ) -> None:
        self._on_device = on_device
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {
            "__name__": __name__,
            "function": function,
            "plain": partial(with_copies, function),
            "MISS": MISS,
            "OVERLAP": OVERLAP,
            "ABSENT": guards.ABSENT,
            "is_same": is_same,
            "empty": memory.empty,
            "may_share_memory": np.may_share_memory,
            "may_overlap": devices.may_overlap,
            "window": _window,
        }
        if on_device:
            self.namespace["empty"] = devices.require_cupy().empty
            self.namespace["may_share_memory"] = devices.may_overlap
        self.names: dict[Reading | Expr, str] = {}
        self._numbers = count()
        self.outputs: list[str] = []
        self._results: dict[int, str] = {}
        """What is returned twice is one object."""
        self._passed: dict[Tensor, str] = {}
        """What the kernel gets for an argument that may have to be copied."""
        self._spread: dict[int, str] = {}
        """The copies of outputs that have gaps."""
        self._learnt: str | None = None
        """The table of the outputs' types, where NumPy has to show them."""
        for reading in readings:
            self._recheck(reading)

    def returning(self, value: str) -> Entry:
        """The function that runs the lines."""
        source = "\n    ".join(["def entry(args, kwargs):", *self.lines, f"return {value}"])
        exec(compile(source, "<loopfold.jit>", "exec"), self.namespace)
        entry: Entry = self.namespace.pop("entry")  # With no cycle, eviction frees the kernel.
        return entry

    def constant(self, value: Any) -> str:
        name = f"c{next(self._numbers)}"
        self.namespace[name] = value
        return name

    def local(self, value: str) -> str:
        name = f"v{next(self._numbers)}"
        self.lines.append(f"{name} = {value}")
        return name

    def miss_if(self, condition: str) -> None:
        self.lines.append(f"if {condition}: return MISS")

    def expression(self, root: Expr) -> str:
        """A size or a float, in Python's own arithmetic."""
        for node in postorder(root, below=lambda n: () if n in self.names else n.children()):
            match node:
                case Const(value):
                    self.names[node] = f"({value})" if type(value) is int else self.constant(value)
                case OpCall(op, args) if node not in self.names:
                    operands, symbol = [self.names[arg] for arg in args], OPERATORS[op].symbol
                    if op in _FUNCTIONS:
                        text = f"{_FUNCTIONS[op]}{_tuple(operands)}"
                    elif symbol is None:
                        text = f"{self.constant(OPERATORS[op].function)}{_tuple(operands)}.item()"
                    else:
                        text = f"{operands[0] if operands[1:] else ''} {symbol} {operands[-1]}"
                    self.names[node] = self.local(text)
        return self.names[root]

    def _recheck(self, reading: Reading) -> None:
        """Read a value again, and test that it is what the trace took it to be."""
        parent, key = reading.parent and self.names[reading.parent], self.constant(reading.key)
        match reading.how:
            case "input":
                name = reading.key
            case "fixed":
                name = key
            case "attribute":
                name = self.local(f"getattr({parent}, {key}, ABSENT)")
            case "item":
                name = self.local(f"{parent}[{key}]")
            case "entry":
                name = self.local(f"{parent}.get({key}, ABSENT)")
            case "applied":
                name = self.local(f"{key}({parent})")
            case "contents":
                name = self.local("ABSENT")
                # Python runs no signal handler here, since there is no call and no loop.
                self.lines += [f"try: {name} = {parent}.cell_contents", "except ValueError: pass"]
            case "computed":
                function, operands = reading.key
                parts = [
                    self.expression(x) if isinstance(x, Expr) else self.constant(x)
                    for x in operands
                ]
                name, call = self.local("ABSENT"), f"{self.constant(function)}{_tuple(parts)}"
                self.lines += [
                    f"try: {name} = {call}",
                    "except (ArithmeticError, ValueError): pass",
                ]
        self.names[reading] = name
        for expectation in reading.expected:
            self._expect(name, expectation)

    def _expect(self, name: str, expectation: guards.Expectation) -> None:
        match expectation:
            case guards.Is(value):
                other = self.names[value] if type(value) is Reading else self.constant(value)
                self.miss_if(f"{name} is not {other}")
            case guards.Equals(value):
                same = self.constant(value)
                self.miss_if(f"{name} is not {same} and not is_same({name}, {same})")
            case guards.Passes(test):
                self.miss_if(f"not {self.constant(test)}({name})")
            case guards.Distinct(apart):
                identities = ", ".join(f"id({self.names[other]})" for other in apart)
                self.miss_if(f"len({{{identities}}}) != {len(apart)}")
            case guards.HasType(kind):
                self.miss_if(f"type({name}) is not {self.constant(kind)}")
            case guards.HasLength(length):
                self.miss_if(f"len({name}) != {length}")
            case guards.HasKeys(keys):
                self.miss_if(f"len({name}) != {len(keys)}" if keys else name)
                found = self.local(f"[*{name}]") if keys else ""
                for place, key in enumerate(keys):
                    self._expect(f"{found}[{place}]", guards.Equals(key))
            case guards.StandsFor(symbol):
                if self.names.setdefault(symbol, name) != name:
                    self.miss_if(f"{name} != {self.names[symbol]}")
                elif isinstance(symbol, Var):
                    self.miss_if(f"not {-LARGEST_SIZE} <= {name} <= {LARGEST_SIZE}")
            case guards.HasLayout():
                self._expect_layout(name, expectation)

    def _expect_layout(self, name: str, layout: guards.HasLayout) -> None:
        self._expect(name, guards.HasType(layout.kind))
        self._expect(f"{name}.dtype", guards.Equals(layout.dtype))
        shape = self.local(f"{name}.shape")
        for axis, size in enumerate(layout.shape):
            if isinstance(size, Var) and size not in self.names:
                self.names[size] = self.local(f"len({shape}) > {axis} and {shape}[{axis}]")
        self.miss_if(f"{shape} != {_tuple([self.expression(n) for n in layout.shape])}")
        flags = self.local(f"{name}.flags")
        aligned = f"{flags}.aligned"
        if layout.kind is not np.ndarray:
            aligned = f"{self.constant(devices.is_aligned)}({name})"
        if layout.strides is None:
            self.miss_if(f"not ({flags}.c_contiguous and {aligned})")
            return
        self.miss_if(f"not {aligned}")
        for axis, (size, stride) in enumerate(zip(layout.shape, layout.strides, strict=True)):
            if size is not Const(1):
                step = f"{self.expression(stride)} * {layout.dtype.itemsize}"
                self.miss_if(f"{name}.strides[{axis}] != {step}")

    def check_written(
        self, given: Sequence[tuple[Param, str]], copyable: frozenset[tuple[Tensor, Tensor]]
    ) -> None:
        """A parameter that is written must be writeable, and apart from every other."""
        for place, (param, name) in enumerate(given):
            if param.mode != "inout":
                continue
            if not self._on_device:
                self.miss_if(f"not {name}.flags.writeable")
            earlier = [pair for pair in given[:place] if pair[0].mode == "in"]
            for other, text in (*earlier, *given[place + 1 :]):
                remedy = f"return MISS if {name} is {text} else OVERLAP"
                if (other.tensor, param.tensor) in copyable:
                    if other.tensor not in self._passed:
                        self._passed[other.tensor] = self.local(text)
                    text = self._passed[other.tensor]
                    remedy = f"{text} = {self.constant(_spaced)}({text})"
                # The quick test compares only bounds, which the columns of one array share.
                pair = f"({name}, {text})"
                self.lines.append(f"if may_share_memory{pair} and may_overlap{pair}: {remedy}")

    def launch_on_trial(self, launch: str, alarm: int | None, written: Sequence[str]) -> None:
        """After an error or an alarm, put the arguments back and leave the call to NumPy."""
        undo = "".join(f"{name}[...] = {self.local(f'{name}.copy()')}; " for name in written)
        # NumPy may meet another error first, or make other writes before this one.
        # It runs outside the handler, or its error would be chained to the kernel's.
        again, errors = f"{undo}plain(*args, **kwargs)", self.local("[]")
        # The schedule may have moved an alarm past the error that its doubt leads to.
        doubt = "False" if alarm is None else f"{errors} or {self.outputs[alarm]}"
        self.lines += [f"try: {launch}", "except (IndexError, ValueError, MemoryError) as error:"]
        self.lines.append(f"    if {self.constant(_is_from_a_signal_handler)}(error): raise")
        self.lines.append(f"    {errors}.append(error.with_traceback(None))")
        self.lines.append(f"if {doubt}: {undo}return plain(*args, **kwargs)")
        self.lines.append(f"if {errors}: {again}; raise {errors}.pop()")

    def learn_types(self, returned: results.Returned) -> None:
        """Leave the first call to NumPy, to see which results are `longlong` and which `int64`."""
        types: dict[int, Any] = {}

        def learn(value: Any) -> Any:
            types.update({-1: None, **_output_types(returned, value)})  # Never empty again.
            return value

        self._learnt, first = self.constant(types), self.constant(learn)
        self.lines.append(f"if not {self._learnt}: return {first}(plain(*args, **kwargs))")

    def argument(self, param: Param, source: Any) -> str:
        """What the kernel gets for a parameter."""
        if self._on_device and isinstance(source, np.ndarray):
            return f"{self.constant(devices.uploader(source))}()"
        if param.mode != "out":
            given = self.names[source] if isinstance(source, Reading) else self.constant(source)
            given = self._passed.get(param.tensor, given)
            # Native code takes no complex number or f16 by value.
            is_boxed = is_emulated(param.tensor.dtype) and not (
                param.tensor.shape or self._on_device
            )
            return f"{self.constant(np.asarray)}({given})" if is_boxed else given
        tensor, dtype = param.tensor, self.constant(param.tensor.dtype.numpy)
        if self._learnt:
            dtype = f"{self._learnt}.get({len(self.outputs)}, {dtype})"
        order = source if tensor.strides and self._on_device else range(len(tensor.shape))
        shape = _tuple([self.expression(tensor.shape[axis]) for axis in order])
        if not tensor.strides:
            text = f"empty({shape}, {dtype})"
        elif self._on_device:
            text = f"empty({shape}, {dtype}).transpose({[*map(order.index, sorted(order))]})"
        else:
            strides = [f"{self.expression(s)} * {tensor.dtype.itemsize}" for s in tensor.strides]
            text = f"empty({shape}, {dtype}, {_tuple(strides)})"
        self.outputs.append(self.local(text))
        return self.outputs[-1]

    def result(self, returned: results.Returned) -> str:
        """The value that the function returned."""
        if id(returned) not in self._results:
            self._results[id(returned)] = self.local(self._new_result(returned))
        return self._results[id(returned)]

    def _new_result(self, returned: results.Returned) -> str:
        match returned:
            case results.Literal(value):
                return self.constant(value)
            case Reading():
                return self.names[returned]
            case results.Output(place, scalar, gaps):
                if gaps and place not in self._spread:
                    spread = f"{self.constant(_spaced)}({self.outputs[place]}, {gaps})"
                    self._spread[place] = self.local(spread)
                return self._spread.get(place, self.outputs[place]) + ("[()]" if scalar else "")
            case results.Window(base, start, shape, strides, writeable):
                parts = [_tuple([*map(self.result, part)]) for part in (start, shape, strides)]
                array = self.result(base) + (f".{returned.part}" if returned.part else "")
                return f"window({array}, {', '.join(parts)}, {writeable})"
            case results.Converted(function, given):
                return f"{self.constant(function)}{_tuple([self.result(part) for part in given])}"
            case results.Collection(kind, items, keys):
                values = _tuple([self.result(item) for item in items])
                if kind is dict:
                    return f"dict(zip({self.constant(keys)}, {values}))"
                build = getattr(kind, "_make", kind)
                return values if kind is tuple else f"{self.constant(build)}({values})"
        return self.expression(returned)
