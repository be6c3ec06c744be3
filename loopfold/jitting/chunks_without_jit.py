"""Chunks that no kernel can take: of another type than their meta, or under a strict `np.errstate`.

Casting one would change the numbers, and the trace does not say what the function does with another
type. So the worker runs the function itself, through Dask, as if there were no `jit`.
"""

import io
import pickle
import uuid
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from loopfold.adt import Refused
from loopfold.tracing.error_state import watched_errors

_LARGEST_PARCEL = 2**22  # Bytes. Every graph carries one, and few ever open it.
_CANNOT_PICKLE = (pickle.PickleError, AttributeError, RuntimeError, TypeError, ValueError)


def is_stray(chunk: Any, dtype: np.dtype[Any]) -> bool:
    """Whether a chunk is anything but plain elements of this type."""
    plain = type(chunk) in (np.ndarray, np.memmap) or np.isscalar(chunk)
    return not plain or np.asarray(chunk).dtype != dtype


class _Parcel(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _LARGEST_PARCEL:
            raise pickle.PicklingError("too large")
        return super().write(data)


def packed(call: Any) -> bytes | None:
    """A call as it is now, or None if it is large or does not pickle.

    As bytes, it reaches even a worker that cannot import the function.
    """
    try:
        import_module("cloudpickle").dump(call, parcel := _Parcel())
    except _CANNOT_PICKLE:
        return None
    return parcel.getvalue()


def around(chunk: Any, place: Sequence[int], cuts: Sequence[Sequence[int]], dtype: Any) -> Any:
    """A Dask array with this chunk in its place. Nothing depends on the others, which are zero."""
    array, spec = import_module("dask.array"), import_module("dask.task_spec")
    name, shape = f"around-{uuid.uuid4().hex}", tuple(map(sum, cuts))
    zeros = array.zeros(shape, chunks=cuts, dtype=np.asarray(chunk).dtype, name=name)
    tasks = {**zeros.dask, (name, *place): spec.DataNode((name, *place), chunk)}
    return array.Array(tasks, name, cuts, meta=np.empty((0,) * len(cuts), dtype))


def chunk_of(result: Any, place: Sequence[int], cuts: Sequence[Sequence[int]]) -> Any:
    """Compute one chunk of an array, on this thread."""
    whole = import_module("dask.array").asanyarray(result).rechunk(cuts)
    key = (whole.name, *place)
    return import_module("dask").get(whole.dask.cull({key}), key)


def cannot_compute(why: str) -> Refused:
    """The error where there is no way to the right answer."""
    if watched_errors():
        return Refused(f"np.errstate asks for the errors in a Dask array's chunks, and {why}")
    return Refused(
        f"a chunk of a Dask array has another type than the array declares, and {why}; "
        f"give the array its chunks' dtype and meta"
    )
