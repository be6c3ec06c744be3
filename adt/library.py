"""The functions that a Call may name. Each computes its results from its operands, and no more."""

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from loopfold.adt.operators import OPERATORS

TAKE_A_LIST = frozenset(["concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"])
UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer")
_TOP_LEVEL = """
    dot vdot inner outer tensordot einsum kron cross trace convolve correlate
    sort argsort partition argpartition sort_complex searchsorted lexsort digitize isin
    histogram histogram2d histogram_bin_edges
    sum prod mean std var min max amin amax ptp any all argmin argmax count_nonzero average
    median percentile quantile cov corrcoef cumsum cumprod cumulative_sum cumulative_prod
    diff ediff1d gradient interp trapezoid unwrap polyval polyadd polysub vander
    nansum nanprod nanmean nanstd nanvar nanmin nanmax nanargmin nanargmax nanmedian
    nanpercentile nanquantile nancumsum nancumprod
    take take_along_axis choose select repeat tile resize append insert delete pad roll
    flip fliplr flipud rot90 transpose rollaxis reshape ravel squeeze swapaxes moveaxis
    diag diagflat diagonal tril triu meshgrid broadcast_arrays atleast_1d atleast_2d atleast_3d
    split array_split hsplit vsplit dsplit unstack linspace logspace geomspace
    unravel_index ravel_multi_index packbits unpackbits
    where clip round around fix nan_to_num isclose isposinf isneginf isreal iscomplex
    real imag angle sinc i0 astype copy
"""
_LINALG = """
    cholesky cond cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank
    multi_dot norm outer pinv qr slogdet solve svd svdvals tensordot tensorinv tensorsolve trace
    vecdot vector_norm
"""
_FFT = """
    fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn hfft ihfft
    fftshift ifftshift
"""
_NAMES = (
    *TAKE_A_LIST,
    *_TOP_LEVEL.split(),
    *(f"linalg.{name}" for name in _LINALG.split()),
    *(f"fft.{name}" for name in _FFT.split()),
)
SHAPED_BY_OPERANDS = frozenset(name for name in _NAMES if "." in name or hasattr(np, name))
"""Those whose results' shapes and types do not depend on the values of their arrays."""
FUNCTIONS = SHAPED_BY_OPERANDS | {"bincount", "linalg.lstsq"}
_FOR_ANY_VALUES = """
    dot vdot inner outer tensordot einsum cross trace convolve correlate sort argsort cumsum cumprod
    searchsorted concatenate
"""
_BY_ELEMENT = ("where", "real", "imag", "angle", "sinc", "i0", "astype", "copy")


def is_pure_ufunc(value: Any) -> bool:
    """Whether a value is a compiled ufunc. `frompyfunc` makes ones that run any Python."""
    return type(value) is np.ufunc and _has_compiled_loop(value)


@lru_cache(maxsize=256)
def _has_compiled_loop(ufunc: Any) -> bool:
    return any("O" not in loop for loop in ufunc.types)


def named_ufunc(name: str) -> Any:
    """The ufunc or method that "add", "add.reduce" or "scipy.special:erf" names, or None.

    Nothing is imported: another package's ufunc is found only once that package is loaded.
    """
    module, _, path = name.rpartition(":")
    own, _, method = path.partition(".")
    ufunc = getattr(sys.modules.get(module or "numpy"), "__dict__", {}).get(own)
    if not is_pure_ufunc(ufunc) or method not in ("", *UFUNC_METHODS):
        return None
    return getattr(ufunc, method) if method else ufunc


def named_function(name: str, xp: Any = np) -> Any:
    """What a Call's name stands for in an array namespace."""
    return named_ufunc(name) if ":" in name else attrgetter(name)(xp)


def works_by_element(name: str) -> bool:
    """Whether each element of a Call's results comes from the broadcast operands at its place."""
    ufunc = named_ufunc(name)
    return name in _BY_ELEMENT or (type(ufunc) is np.ufunc and ufunc.signature is None)


def may_raise(name: str) -> bool:
    """Whether the values of a Call's arrays might make it raise, as a singular matrix does."""
    if name.startswith("fft.") or name in (*_FOR_ANY_VALUES.split(), *_BY_ELEMENT):
        return False
    if name.endswith(".accumulate") and (row := OPERATORS.get(name.partition(".")[0])):
        return row.identity is None
    return name == "power" or type(named_ufunc(name)) is not np.ufunc


def call_arguments(
    function: str, operands: Sequence[Any], attrs: Mapping[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """The positional arguments and the keywords that a Call passes to its function."""
    keywords = dict(attrs)
    if "arguments" in keywords:
        keywords = {name: with_operands(value, operands) for name, value in keywords.items()}
        return keywords.pop("arguments"), keywords
    if function == "einsum":
        return [keywords.pop("subscripts", None), *operands], keywords
    return [operands] if function in TAKE_A_LIST else operands, keywords


def with_operands(template: Any, operands: Any) -> Any:
    """A Call's attribute, with an operand in place of each of "$0", "$1", ..."""
    if type(template) is tuple:
        return tuple(with_operands(part, operands) for part in template)
    if type(template) is str and template[:1] == "$" and template[1:].isdecimal():
        if int(template[1:]) >= len(operands):
            raise ValueError(f"there is no input {template}")
        return operands[int(template[1:])]
    return template
