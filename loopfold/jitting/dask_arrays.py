"""A call with Dask arrays: one task a chunk, each running one fused kernel.

The function is traced here, on the whole shapes. Workers get a Program, and need the function only
for a chunk that no kernel can take.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum
from functools import lru_cache, partial
from importlib import import_module
from itertools import accumulate, product
from math import prod
from operator import getitem
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import Param, Program, Refused
from loopfold.adt.refusal import accepted
from loopfold.backends import Kernel, build, memory
from loopfold.jitting import chunks_without_jit as without_jit
from loopfold.jitting.cached_calls import CHANGED, MISS, make_lazy_entry
from loopfold.jitting.compiling import Tuning, WillNotRun, scheduled
from loopfold.jitting.explanation import explain
from loopfold.tracing.containers import leaves, map_leaves
from loopfold.tracing.error_state import watched_errors
from loopfold.tracing.guards import Equals, HasType, Is, Reading
from loopfold.tracing.plain_data import is_immutable, is_long_long
from loopfold.tracing.trace_call import Arguments, Traced, trace_call
from loopfold.translators.chunking import Dimensions, for_one_chunk
from loopfold.translators.rewrites import Rewrite

Chunks = Mapping[Hashable, tuple[int, ...]]
Cuts = tuple[tuple[int, ...], ...]


def is_dask_array(value: Any) -> bool:
    """Whether this is one. Dask is not imported to find out."""
    return type(value) is getattr(sys.modules.get("dask.array"), "Array", None)


def holds_dask_arrays(arguments: Any) -> bool:
    """Whether there is one among some arguments."""
    return "dask.array" in sys.modules and any(map(is_dask_array, leaves(arguments)))


def _digest(*parts: Any) -> str:
    """A name for arrays, and for values that their `repr` tells apart, alike in any process."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = part.dtype.str, part.shape, hashlib.sha256(part.ravel().data).hexdigest()
        digest.update(f"{part!r}\0".encode())
    return digest.hexdigest()[:32]


def _described(value: Any) -> Any:
    """What a trace expects, or a part of that, in words that are alike in any process."""
    match value:
        case Is(part) | Equals(part) | HasType(part):
            return _described(part)
        case CodeType():
            return value.co_code, value.co_names, _described(value.co_consts)
        case tuple():
            return [*map(_described, value)]
        case frozenset():
            return sorted(map(repr, value))
    plain = is_immutable(value) or isinstance(value, Enum)
    return repr(value) if plain else getattr(value, "__name__", type(value).__name__)


class _Job(NamedTuple):
    """What the tasks of one call share."""

    program: Program
    backend: str
    parcel: bytes | None
    """The function and its arguments, less the Dask arrays."""
    meaning: str
    """A digest of the trace and of the NumPy values that it reads."""
    cuts: Sequence[Cuts]
    """Of each input, and then of each output."""


class _Numbered(int):
    """Stands for an input or an output."""

    def __getitem__(self, index: tuple[()]) -> "_Numbered":
        return self


class ChunkedCall:
    """One call, traced and scheduled. It raises WillNotRun for an axis that must be rechunked."""

    def __init__(
        self, function: Callable[..., Any], call: Arguments, backend: str, schedule: Rewrite | None
    ) -> None:
        self._function, self._backend, self._schedule = function, backend, schedule
        self._real: dict[int, tuple[Any, Any]] = {}
        self._arguments = map_leaves(self._stand_in, call)
        self._traced: Traced = trace_call(function, *self._arguments, results="lazy")
        self._dimensions = Dimensions(self._traced.program, self._traced.sizes)
        self._explain: Callable[[], str] = str

    def _stand_in(self, value: Any) -> Any:
        if not is_dask_array(value):
            return value
        if type(value._meta) is not np.ndarray:
            raise Refused("the chunks of a Dask array are not plain NumPy arrays")
        if is_long_long(value.dtype):
            raise Refused("a Dask array has the type longlong, which loopfold lacks")
        if np.isnan(value.shape).any():
            raise Refused("the shape of a Dask array is unknown; call compute_chunk_sizes()")
        hollow = np.broadcast_to(np.zeros((), value.dtype), value.shape)
        self._real[id(hollow)] = value, hollow
        return hollow

    def _restored(self, value: Any) -> Any:
        return self._real.get(id(value), (value,))[0]

    def results(self) -> Any:
        """What the function returns, with Dask arrays that have not been computed yet."""
        return self._returned(self._launch)

    def _returned(self, launch: Callable[..., Sequence[Any]]) -> Any:
        result = make_lazy_entry(self._function, self._traced, launch)(*self._arguments)
        if result is MISS:
            raise Refused(CHANGED)
        return map_leaves(self._restored, result)

    def explain(self) -> str:
        """A report on the kernel for one chunk."""
        self.results()
        return self._explain()

    def places_of_outputs(self, meaning: str) -> list[int]:
        """Where each output is among the leaves of the result, if the call still means the same."""
        count = sum(param.mode == "out" for param in self._traced.program.params)

        def launch(*values: Any) -> list[_Numbered]:
            if self._meaning(self._given(values)) != meaning:
                raise without_jit.cannot_compute("what the function reads has changed since")
            return list(map(_Numbered, range(count)))

        found = leaves(self._returned(launch))
        places = {leaf: place for place, leaf in enumerate(found) if type(leaf) is _Numbered}
        return [places[_Numbered(number)] for number in range(count)]

    def _given(self, values: Sequence[Any]) -> dict[Param, Any]:
        """Each input as a Dask array, or else as a NumPy array that later writes do not reach."""
        params = (param for param in self._traced.program.params if param.mode != "out")
        return {
            param: value if is_dask_array(value) else np.array(value, param.tensor.dtype.numpy)
            for param, value in zip(params, map(self._restored, values), strict=True)
        }

    def _meaning(self, given: Mapping[Param, Any]) -> str:
        at_hand = (value for value in given.values() if not is_dask_array(value))
        return _digest(self._traced.program, sorted(self._traced.sizes.items()), *at_hand)

    def _launch(self, *values: Any) -> list[Any]:
        """A Dask array for each Out parameter, given the values of the others."""
        given = self._given(values)
        chunks = self._chunks(given)
        program, hints = for_one_chunk(self._dimensions, chunks)
        plan = _scheduled(program, self._backend, self._schedule, tuple(hints.items()))
        where = f"{self._backend}, for each of {prod(map(len, chunks.values())):,} chunks"
        self._explain = partial(explain, program, plan, where, hints, self._traced.loops)
        return self._graph(given, chunks, plan, self._parcel(values))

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

    def _graph(
        self, given: Mapping[Param, Any], chunks: Chunks, plan: Program, parcel: bytes | None
    ) -> list[Any]:
        array, spec = import_module("dask.array"), import_module("dask.task_spec")
        outputs = [param for param in self._traced.program.params if param.mode == "out"]

        def dimensions(param: Param) -> list[Hashable]:
            return [self._dimensions.of((param.tensor, a)) for a in range(len(param.tensor.shape))]

        def cuts(param: Param) -> Cuts:
            whole = ((self._dimensions.extent(size) or 0,) for size in param.tensor.shape)
            return tuple(map(chunks.get, dimensions(param), whole))

        layouts, meaning = [cuts(param) for param in (*given, *outputs)], self._meaning(given)
        job = _Job(plan, self._backend, parcel, meaning, layouts)
        name = self._name(given, job)
        inputs = {
            param: value.rechunk(cuts(param))
            if is_dask_array(value)
            else array.from_array(value, cuts(param), name=f"input-{param.tensor.name}-{name}")
            for param, value in given.items()
        }
        starts = {dimension: [0, *accumulate(lengths)] for dimension, lengths in chunks.items()}
        shared = f"program-{name}"
        tasks: dict[Any, Any] = {shared: spec.DataNode(shared, job)}
        parts: list[dict[Any, Any]] = [{} for _ in outputs]
        for block in product(*(range(len(lengths)) for lengths in chunks.values())):
            at, key = dict(zip(chunks, block, strict=True)), (name, *block, 0)
            place = {p: [at.get(d, 0) for d in dimensions(p)] for p in (*inputs, *outputs)}
            first = [starts[dimension][number] for dimension, number in at.items()]
            blocks = (spec.TaskRef((value.name, *place[p])) for p, value in inputs.items())
            places = list(place.values())
            tasks[key] = spec.Task(key, _run_chunk, spec.TaskRef(shared), places, first, *blocks)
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

    def _parcel(self, values: Sequence[Any]) -> bytes | None:
        """The call, with its number among the inputs in place of each Dask array."""
        numbers = {id(x): _Numbered(n) for n, x in enumerate(values) if id(x) in self._real}
        arguments = map_leaves(lambda x: numbers.get(id(x), x), self._arguments)
        return without_jit.packed((self._function, arguments))

    def _name(self, given: Mapping[Param, Any], job: _Job) -> str:
        """The stem of the keys. Tasks with one key share a result, so it covers all they read."""
        sources = [value.name if is_dask_array(value) else None for value in given.values()]
        # This tells apart calls that trace alike, and may yet differ for a chunk of the wrong type.
        read = [_described(each) for reading in self._traced.readings for each in reading.expected]
        parts = job.program, job.backend, job.meaning, job.cuts, sources, read
        return f"{job.program.name}-{_digest(*parts)}"


@lru_cache(maxsize=32)
def _scheduled(
    program: Program, backend: str, schedule: Rewrite | None, hints: tuple[tuple[str, int], ...]
) -> Program:
    return scheduled(program, backend, schedule, Tuning(dict(hints), {}))


@lru_cache(maxsize=32)
def _kernel(program: Program, backend: str) -> Kernel:
    return accepted(build(program, backend))


def _run_chunk(
    job: _Job, places: Sequence[Sequence[int]], starts: Sequence[int], *blocks: Any
) -> list[Any]:
    """What a worker does. It compiles the program the first time that it sees it."""
    params, count = job.program.params, len(blocks)
    read = [param.tensor.dtype.numpy for param in params if param.mode != "out"]
    if watched_errors() or any(map(without_jit.is_stray, blocks, read)):
        return _run_without_jit(job, places, blocks, read)
    inputs = iter([*(np.require(block, requirements=["C", "A"]) for block in blocks), *starts])
    written = [param.tensor.dtype.numpy for param in params if param.mode == "out"]
    shapes = [tuple(map(getitem, cuts, at)) for cuts, at in zip(job.cuts, places, strict=True)]
    outputs = list(map(memory.empty, shapes[count:], written))
    unused = iter(outputs)
    kernel = _kernel(job.program, job.backend)
    kernel(*(next(unused if param.mode == "out" else inputs) for param in params))
    return [output if output.ndim else output[()] for output in outputs]


def _run_without_jit(
    job: _Job, places: Sequence[Sequence[int]], blocks: Sequence[Any], dtypes: Sequence[Any]
) -> list[Any]:
    """The chunks of the outputs, from Dask's own operations on the chunks of the inputs."""
    if job.parcel is None:
        raise without_jit.cannot_compute("the function is too large to send, or does not pickle")
    function, arguments = pickle.loads(job.parcel)
    inputs, count = list(zip(blocks, places, job.cuts, dtypes, strict=False)), len(blocks)
    args, kwargs = map_leaves(
        lambda x: without_jit.around(*inputs[x]) if type(x) is _Numbered else x, arguments
    )
    call = ChunkedCall(function, (args, kwargs), job.backend, None)
    outputs = call.places_of_outputs(job.meaning)
    results = leaves(function(*args, **kwargs))
    wanted = zip(outputs, job.cuts[count:], places[count:], strict=True)
    return [without_jit.chunk_of(results[output], place, cuts) for output, cuts, place in wanted]
