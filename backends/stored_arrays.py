"""The two views of an array's memory: as a program declares it, and as lowering leaves it."""

from typing import Any

from loopfold.adt import DType


def as_stored(array: Any, declared: DType) -> Any:
    """The bits of an array of f16, or the parts of a complex one along a new last axis."""
    if declared.stored is declared:
        return array
    return (array[..., None] if declared.kind == "c" else array).view(declared.stored.numpy)


def as_declared(array: Any, declared: DType) -> Any:
    """The inverse of `as_stored`."""
    if declared.stored is declared:
        return array
    return array.view(declared.numpy)[(..., 0) if declared.kind == "c" else ...]
