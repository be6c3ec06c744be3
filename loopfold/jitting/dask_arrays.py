"""A call with Dask arrays: one task a chunk, each running one fused kernel.

The function is traced here, on the whole shapes. Workers get a Program, and never the function.
"""

import sys
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from importlib import import_module
from itertools import accumulate, product
from math import prod
from operator import getitem
from typing import Any

import numpy as np

from loopfold.adt import Param, Program, Refused
from loopfold.adt.refusal import accepted
from loopfold.backends import Kernel, build, memory
from loopfold.jitting.compiling import Scheduled, WillNotRun, scheduled
from loopfold.jitting.entry import MISS, make_lazy_entry
from loopfold.jitting.explanation import explain
from loopfold.tracing.guards import Reading
from loopfold.tracing.plain_data import is_named_tuple
from loopfold.tracing.trace_call import Traced, trace_call
from loopfold.translators.chunking import Dimensions, for_one_chunk
from loopfold.translators.rewrites import Rewrite

Chunks = Mapping[Hashable, tuple[int, ...]]


def is_dask_array(value: Any) -> bool:
    """Whether this is one. Dask is not imported to find out."""
    return type(value) is getattr(sys.modules.get("dask.array"), "Array", None)


def _replaced(value: Any, change: Callable[[Any], Any], depth: int = 8) -> Any:
    """Nested tuples, lists and dictionaries, with each other item passed through `change`."""
    kind = type(value)
    if depth and kind is dict:
        return {key: _replaced(item, change, depth - 1) for key, item in value.items()}
    if depth and (kind in (tuple, list) or is_named_tuple(kind)):
        return getattr(kind, "_make", kind)([_replaced(x, change, depth - 1) for x in value])
    return change(value)


def holds_dask_arrays(arguments: Any) -> bool:
    """Whether there is one among some arguments."""
    found: list[bool] = []
    if "dask.array" in sys.modules:
        _replaced(arguments, lambda value: found.append(is_dask_array(value)))
    return any(found)


class ChunkedCall:
    """One call, traced and scheduled. It raises WillNotRun for an axis that must be rechunked."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: tuple[tuple[Any, ...], dict[str, Any]],
        backend: str,
        schedule: Rewrite | None,
    ) -> None:
        self._function, self._backend, self._schedule = function, backend, schedule
        self._real: dict[int, tuple[Any, Any]] = {}
        self._arguments = _replaced(arguments, self._stand_in)
        self._traced: Traced = trace_call(function, *self._arguments)
        self._dimensions = Dimensions(self._traced.program, self._traced.sizes)
        self._explain: Callable[[], str] = str

    def _stand_in(self, value: Any) -> Any:
        if not is_dask_array(value):
            return value
        if type(value._meta) is not np.ndarray:
            raise Refused("the chunks of a Dask array are not plain NumPy arrays")
        if np.isnan(value.shape).any():
            raise Refused("the shape of a Dask array is unknown; call compute_chunk_sizes()")
        hollow = np.broadcast_to(np.zeros((), value.dtype), value.shape)
        self._real[id(hollow)] = value, hollow
        return hollow

    def _restored(self, value: Any) -> Any:
        return self._real.get(id(value), (value,))[0]

    def results(self) -> Any:
        """What the function returns, with Dask arrays that have not been computed yet."""
        result = make_lazy_entry(self._function, self._traced, self._launch)(*self._arguments)
        if result is MISS:
            raise Refused("what it reads from outside changed while it was traced")
        return _replaced(result, self._restored)

    def explain(self) -> str:
        """A report on the kernel for one chunk."""
        self.results()
        return self._explain()

    def _launch(self, *values: Any) -> list[Any]:
        """A Dask array for each Out parameter, given the values of the others."""
        params = self._traced.program.params
        given = dict(zip((p for p in params if p.mode != "out"), values, strict=True))
        given = {param: self._restored(value) for param, value in given.items()}
        chunks = self._chunks(given)
        program, hints = for_one_chunk(self._dimensions, chunks)
        plan = _scheduled(program, self._backend, self._schedule, tuple(hints.items()))
        where = f"{self._backend}, for each of {prod(map(len, chunks.values())):,} chunks"
        self._explain = partial(explain, program, plan, where, hints)
        return self._graph(given, chunks, plan)

    def _chunks(self, given: Mapping[Param, Any]) -> Chunks:
        """How each dimension is cut: as in the first argument that cuts it."""
        chunks: dict[Hashable, tuple[int, ...]] = {}
        for param, source in zip(self._traced.program.params, self._traced.sources, strict=True):
            name = source.label if isinstance(source, Reading) else param.tensor.name
            if param.mode == "inout":
                raise WillNotRun(f"it writes to {name}, but its results would be computed later")
            cuts = given[param].chunks if is_dask_array(given.get(param)) else ()
            cut = {axis: lengths for axis, lengths in enumerate(cuts) if len(lengths) > 1}
            faults = {
                a: why for a in cut if (why := self._dimensions.dependence((param.tensor, a)))
            }
            if faults:
                axis, why = next(iter(faults.items()))
                raise WillNotRun(
                    f"axis {axis} of {name} is in {len(cut[axis])} chunks, but {why}; "
                    f"use {name}.rechunk({dict.fromkeys(faults, -1)})"
                )
            for axis, lengths in cut.items():
                chunks.setdefault(self._dimensions.of((param.tensor, axis)), lengths)
        return chunks

    def _graph(self, given: Mapping[Param, Any], chunks: Chunks, plan: Scheduled) -> list[Any]:
        array, spec = import_module("dask.array"), import_module("dask.task_spec")
        name = f"{plan.program.name}-{uuid.uuid4().hex}"
        outputs = [param for param in self._traced.program.params if param.mode == "out"]

        def dimensions(param: Param) -> list[Hashable]:
            return [self._dimensions.of((param.tensor, a)) for a in range(len(param.tensor.shape))]

        def cuts(param: Param) -> tuple[tuple[int, ...], ...]:
            whole = ((self._dimensions.extent(size) or 0,) for size in param.tensor.shape)
            return tuple(map(chunks.get, dimensions(param), whole))

        inputs = {
            param: value.rechunk(cuts(param))
            if is_dask_array(value)
            else array.from_array(
                np.array(value, param.tensor.dtype.numpy), cuts(param), name=False
            )
            for param, value in given.items()
        }
        starts = {dimension: [0, *accumulate(lengths)] for dimension, lengths in chunks.items()}
        shared = f"program-{name}"
        tasks: dict[Any, Any] = {
            shared: spec.DataNode(shared, (plan.program, self._backend, plan.tables))
        }
        parts: list[dict[Any, Any]] = [{} for _ in outputs]
        for block in product(*(range(len(lengths)) for lengths in chunks.values())):
            at, key = dict(zip(chunks, block, strict=True)), (name, *block, 0)
            place = {p: [at.get(d, 0) for d in dimensions(p)] for p in (*inputs, *outputs)}
            shapes = [tuple(map(getitem, cuts(param), place[param])) for param in outputs]
            first = [starts[dimension][number] for dimension, number in at.items()]
            blocks = (spec.TaskRef((value.name, *place[p])) for p, value in inputs.items())
            tasks[key] = spec.Task(key, _run_chunk, spec.TaskRef(shared), shapes, first, *blocks)
            for number, param in enumerate(outputs):
                part = (f"{param.tensor.name}-{name}", *place[param])
                parts[number].setdefault(part, spec.Task(part, getitem, spec.TaskRef(key), number))
        graph = import_module("dask.highlevelgraph").HighLevelGraph
        common = graph.from_collections(name, tasks, dependencies=list(inputs.values()))
        results = []
        for param, layer in zip(outputs, parts, strict=True):
            own = f"{param.tensor.name}-{name}"
            whole = graph({**common.layers, own: layer}, {**common.dependencies, own: {name}})
            meta = np.empty((0,) * len(param.tensor.shape), param.tensor.dtype.numpy)
            results.append(array.Array(whole, own, cuts(param), meta=meta))
        return results


@lru_cache(maxsize=32)
def _scheduled(
    program: Program, backend: str, schedule: Rewrite | None, hints: tuple[tuple[str, int], ...]
) -> Scheduled:
    return scheduled(program, backend, schedule, dict(hints))


@lru_cache(maxsize=32)
def _kernel(program: Program, backend: str) -> Kernel:
    return accepted(build(program, backend))


def _run_chunk(
    plan: tuple[Program, str, Sequence[Any]],
    shapes: Sequence[tuple[int, ...]],
    starts: Sequence[int],
    *blocks: Any,
) -> list[Any]:
    """What a worker does. It compiles the program the first time that it sees it."""
    program, backend, tables = plan
    inputs = iter(
        [*(np.require(block, requirements=["C", "A"]) for block in blocks), *starts, *tables]
    )
    written = [param.tensor.dtype.numpy for param in program.params if param.mode == "out"]
    outputs = list(map(memory.empty, map(tuple, shapes), written))
    unused = iter(outputs)
    _kernel(program, backend)(
        *(next(unused if p.mode == "out" else inputs) for p in program.params)
    )
    return [output if output.ndim else output[()] for output in outputs]
