"""Arrays that check each access, and `call`, which takes them whole."""

import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Self

import numpy as np

_JOINING = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")


class UninitialisedRead(RuntimeError):
    """The program read an element that nothing had written."""


class CheckedTensor:
    """An array that takes no negative index, casts what is stored, and may know what is unset."""

    def __init__(self, name: str, array: Any, unset: Any = None) -> None:
        self.name, self.array, self.unset = name, array, unset

    @classmethod
    def poisoned(cls, name: str, shape: tuple[int, ...], dtype: Any, strict: bool) -> Self:
        """A new tensor, full of a value that is unlikely to pass for a result."""
        poisons = {"f": np.nan, "c": np.nan, "b": True}
        poison = poisons.get(dtype.kind, int("55" * dtype.itemsize, 16))
        return cls(name, np.full(shape, poison, dtype), np.ones(shape, bool) if strict else None)

    def _checked(self, index: Any) -> tuple[Any, ...]:
        indices = index if type(index) is tuple else (index,)
        for position, extent in zip(indices, self.array.shape, strict=False):
            if not 0 <= position < extent:
                place = [int(each) for each in indices]
                raise IndexError(f"{place} is outside {self.name}, of shape {self.array.shape}")
        return indices

    def __getitem__(self, index: Any) -> Any:
        indices = self._checked(index)
        unset = None if self.unset is None else self.unset[indices]
        if len(indices) < self.array.ndim:
            return CheckedTensor(self.name, self.array[indices], unset)
        if unset:
            raise UninitialisedRead(f"{[int(each) for each in indices]} of {self.name} is unset")
        return self.array[indices]

    def __setitem__(self, index: Any, value: Any) -> None:
        indices = self._checked(index)
        if isinstance(value, np.generic) and value.dtype != self.array.dtype:
            value = value.astype(self.array.dtype)
        self.array[indices] = value
        if self.unset is not None:
            self.unset[indices] = False


def call(name: str, inputs: Sequence[Any], outputs: Sequence[Any], /, **keywords: Any) -> None:
    """Fill the outputs with what a NumPy function makes of the inputs."""
    for tensor in inputs:
        if isinstance(tensor, CheckedTensor) and tensor.unset is not None and tensor.unset.any():
            raise UninitialisedRead(f"{name} reads {tensor.name}, part of which is unset")
    arrays = [tensor.array if isinstance(tensor, CheckedTensor) else tensor for tensor in inputs]
    for tensor, result in zip(outputs, _results(name, arrays, keywords), strict=True):
        tensor.array[...] = result
        tensor.unset = None


def _results(name: str, arrays: list[Any], keywords: dict[str, Any]) -> Sequence[Any]:
    def filled_in(template: Any) -> Any:
        if isinstance(template, tuple):
            return tuple(map(filled_in, template))
        places = {f"${number}": array for number, array in enumerate(arrays)}
        return places.get(template, template) if isinstance(template, str) else template

    operands: Sequence[Any] = [arrays] if name in _JOINING else arrays
    if "arguments" in keywords:
        keywords = {keyword: filled_in(value) for keyword, value in keywords.items()}
        operands = keywords.pop("arguments")
    elif name == "einsum":
        operands = [keywords.pop("subscripts"), *arrays]
    module, _, path = name.rpartition(":")
    results = attrgetter(path)(sys.modules[module or "numpy"])(*operands, **keywords)
    return results if isinstance(results, tuple | list) else [results]
