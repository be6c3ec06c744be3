"""Random arguments that suit a program's signature and assumptions."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from random import Random
from typing import Any, Literal

import numpy as np

from loopfold.adt import Program
from loopfold.backends.memory import strided
from loopfold.testing.choices import Choices
from loopfold.testing.oracle import PythonProgram
from loopfold.testing.oracle.signature import Formula, Parameter, Signature
from loopfold.testing.values import elements

Values = Literal["whole", "natural", "rough"]
_NEAR, _FARTHEST = 64, 2**16


def random_arguments(
    program: Program | str, random: Random, *, values: Values = "whole", max_size: int = 9
) -> dict[str, Any]:
    """What `arguments_for` draws, from a seeded `random.Random` and without Hypothesis."""
    signature = PythonProgram(program).signature
    return draw_arguments(signature, Choices(random.randrange), values, max_size)


def draw_arguments(
    signature: Signature, choose: Choices, values: Values, max_size: int
) -> dict[str, Any]:
    """The arguments that a sequence of choices stands for."""
    if values not in ("whole", "natural", "rough"):
        raise ValueError(f"values is 'whole', 'natural' or 'rough', not {values!r}")
    wanted = {symbol: choose.among([*range(1, max_size + 1), 0]) for symbol in signature.sizes}
    wanted |= {name: -wanted[name] for name in signature.integers if choose.one_in(4)}
    sizes = sizes_near(signature, wanted)
    generator = np.random.default_rng(choose.below(2**16))
    return arguments_of(
        signature, sizes, lambda p, shape: elements(generator, shape, p.dtype, values)
    )


def arguments_of(
    signature: Signature, sizes: Mapping[str, int], fill: Callable[[Parameter, list[int]], Any]
) -> dict[str, Any]:
    """The inputs at these sizes, and by name each size that their shapes do not settle."""
    arrays = {}
    for p in signature.parameters:
        if p.mode != "Out":
            array = fill(p, [extent(sizes) for extent in p.shape])
            array = _restrided(array, p.strides, sizes) if p.strides else array
            arrays[p.name] = array if p.shape or p.mode == "InOut" else array[()]
    settled = signature.solved(arrays, {})
    return arrays | {name: size for name, size in sizes.items() if name not in settled}


def sizes_near(signature: Signature, wanted: Mapping[str, int]) -> dict[str, int]:
    """Sizes that meet the assumptions and leave no extent negative, as near as may be found."""
    facts = [fact for fact in signature.assumes if fact.symbols <= wanted.keys()]

    def broken(sizes: Mapping[str, int]) -> list[Formula]:
        try:
            negative = [extent for extent in signature.extents if extent(sizes) < 0]
            return [fact for fact in facts if not fact(sizes)] + negative
        except ZeroDivisionError:
            return [formula for formula in facts + signature.extents if formula.symbols]

    sizes, search = dict(wanted), Random(repr(wanted))
    while faults := broken(sizes):
        culprits = sorted(faults[0].symbols, key=lambda symbol: (sizes[symbol], symbol))
        # Upwards first, since an empty tensor meets many an assumption and tests nothing.
        near = ({s: n} for s in culprits for n in range(sizes[s] + 1, sizes[s] + _NEAR))
        below = ({s: n} for s in culprits for n in range(sizes[s] - 1, 0, -1))
        drawn = ({s: search.randrange(1, 2 + n // 8) for s in culprits} for n in range(8 * _NEAR))
        far = ({s: n} for n in range(_NEAR, _FARTHEST + 2) for s in culprits)
        changes = chain(near, below, drawn, far, ({s: 0} for s in culprits))
        better = next((c for c in changes if len(broken(sizes | c)) < len(faults)), None)
        if better is None:
            raise ValueError(f"found no sizes that suit {faults[0].text}")
        sizes |= better
    return sizes


def _restrided(array: Any, strides: Sequence[Formula], sizes: Mapping[str, int]) -> Any:
    """The array's values at the given strides, where a free symbol takes the row-major stride."""
    known = dict(sizes)
    for stride, dense in zip(strides, array.strides, strict=True):
        known |= dict.fromkeys(stride.symbols - known.keys(), dense // array.itemsize)
    view = strided(np.zeros, array.shape, [stride(known) for stride in strides], array.dtype)
    view[...] = array
    return view
