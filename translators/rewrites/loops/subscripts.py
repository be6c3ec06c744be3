"""Every product is an `einsum`: this gives each axis of a call's tensors its subscript."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from loopfold.adt import Call, Refused, Tensor
from loopfold.adt.library import call_arguments, named_function

Label = str | int
"""A letter, or for an axis under `...` its place from the end: -1, -2 and so on."""


class Operand(NamedTuple):
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: tuple[Label, ...]


Contraction = tuple[list[Operand], tuple[Label, ...]]
"""The factors, and the result's labels. The other labels are summed over."""
_OPERANDS = ("a", "b", "v", "factors")


def contraction_of(call: Call) -> Contraction:
    """What a call of one of the `CONTRACTIONS` multiplies and sums."""
    found: Contraction = on_arguments(CONTRACTIONS[call.function], call)
    return found


def on_arguments(reader: Callable[..., Any], call: Call) -> Any:
    """Call a function with a product's arguments, once NumPy has taken them and given its type."""
    name, attrs = call.function, dict(call.attrs)
    models = [np.ones((1,) * len(each.shape), each.dtype.numpy) for each in call.inputs]
    try:
        args, keywords = call_arguments(name, call.inputs, attrs)
        bound = signature(reader).bind(*args, **keywords).arguments
        dtype = named_function(name)(*call_arguments(name, models, attrs)[0], **keywords).dtype
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refused(f"this {name} cannot be written as loops: {error}") from None
    if len(call.outputs) != 1:
        raise Refused(f"{name} has one result")
    if dtype != call.outputs[0].dtype.numpy:
        raise Refused(f"the product is {dtype}, which is not the type of {call.outputs[0]}")
    for parameter, value in bound.items():
        given = value if parameter == "factors" else [value]
        if any(isinstance(each, Tensor) != (parameter in _OPERANDS) for each in given):
            raise Refused(f"this {name} needs tensors as its operands, and literals as its options")
    return reader(*args, **keywords)


def _einsum(subscripts: str, /, *factors: Tensor, optimize: Any = False) -> Contraction:
    if not isinstance(subscripts, str):
        raise Refused("an einsum can be written as loops only with its subscripts in a string")
    if optimize and len({each.dtype for each in factors}) > 1:
        raise Refused("with optimize=, the order of the products would decide their types")
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    operands = [
        Operand(each, _labels(term, len(each.shape) - len(term) + len("...")))
        for each, term in zip(factors, given.split(","), strict=True)
    ]
    if not arrow:
        result = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    spare = {label for each in operands for label in each.labels if isinstance(label, int)}
    return operands, _labels(result, len(spare))


def _labels(term: str, spare: int) -> tuple[Label, ...]:
    before, dots, after = term.partition("...")
    return (*before, *range(-spare if dots else 0, 0), *after)


def _matmul(a: Tensor, b: Tensor, /) -> Contraction:
    i, j = "i" * (len(a.shape) > 1), "j" * (len(b.shape) > 1)
    return _einsum(f"...{i}k,...k{j}->...{i}{j}", a, b)


def _tensordot(a: Tensor, b: Tensor, /, axes: Any = 2) -> Contraction:
    paired = axes if isinstance(axes, tuple) else (range(-axes, 0), range(axes))
    operands, kept = [], list[Label]()
    for side, each, chosen in zip("ab", (a, b), paired, strict=True):
        summed = normalize_axis_tuple(chosen, len(each.shape), allow_duplicate=True)
        own = [f"{side}{axis}" for axis in range(len(each.shape))]
        labels = (f"k{summed.index(n)}" if n in summed else x for n, x in enumerate(own))
        operands.append(Operand(each, tuple(labels)))
        kept += [label for axis, label in enumerate(own) if axis not in summed]
    return operands, tuple(kept)


def _dot(a: Tensor, b: Tensor, /) -> Contraction:
    return _over_last_axis(max(len(b.shape) - 2, 0), a, b)


def _over_last_axis(of_b: int, a: Tensor, b: Tensor, /) -> Contraction:
    if not (a.shape and b.shape):  # BLAS may take zero times infinity for zero.
        raise Refused("a product with a lone number cannot be written as loops")
    return _tensordot(a, b, (-1, of_b))


def _of_vectors(axes: int, a: Tensor, b: Tensor, /) -> Contraction:
    if any(len(each.shape) != 1 or each.dtype.kind == "c" for each in (a, b)):
        raise Refused("this product can be written as loops only for real vectors")
    return _tensordot(a, b, axes)


CONTRACTIONS: Mapping[str, Callable[..., Contraction]] = {
    "matmul": _matmul,
    "dot": _dot,
    "inner": partial(_over_last_axis, -1),
    "outer": partial(_of_vectors, 0),
    "vdot": partial(_of_vectors, 1),
    "tensordot": _tensordot,
    "einsum": _einsum,
}
