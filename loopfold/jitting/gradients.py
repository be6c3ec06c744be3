"""`grad` and `value_and_grad`: a jitted function that has no way back to plain NumPy."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from loopfold.adt import Refusal, Refused
from loopfold.jitting.call_history import History
from loopfold.jitting.jitted import Jitted
from loopfold.tracing.gradients import Derivative, checked_argnums, differentiated, run_on_copies
from loopfold.tracing.trace_call import Arguments, Traced, Untraceable


class Gradient(Jitted, Derivative):
    """A function's gradient. Traced by another jitted function, it becomes a part of that one."""

    _takes_dask_arrays = False
    _most_variants = sys.maxsize  # However often it must compile, NumPy could not take over.

    def __init__(
        self,
        fn: Callable[..., Any],
        argnums: int | Sequence[int],
        has_value: bool,
        has_aux: bool,
        backend: str | None,
    ) -> None:
        argnums = checked_argnums(fn, argnums)
        whole = functools.partial(differentiated, fn, argnums, has_value, has_aux)
        name = getattr(fn, "__name__", type(fn).__name__)
        vars(whole).update(__wrapped__=fn, __name__=f"{name}_grad", __qualname__=f"grad of {name}")
        super().__init__(whole, backend, None, strict=True)
        self._fn, self._options = fn, (argnums, has_value, has_aux, backend)

    def _decline(self, refusal: Refusal, call: Arguments, cause: Refused | None = None) -> Any:
        if isinstance(cause, Untraceable) and cause.raised:
            run_on_copies(self._fn, *call)
        raise Refused(replace(self._placed(refusal), step=self._name))

    def _history(self) -> History:
        """NumPy's floating-point errors are not looked for, since NumPy could not take over."""
        fresh = History(frozenset(), self._most_variants, self._most_refusals)
        return self._histories.setdefault(frozenset(), fresh)

    def _shortcut(self, traced: Traced, backend: str) -> None:
        return None

    def _as_plain_numpy(self, refusal: Refusal) -> str:
        return f"{self._name} is refused: {replace(refusal, step='')}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Gradient, (self._fn, *self._options)

    def __repr__(self) -> str:
        return f"<{self._name}>"


def grad(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    backend: str | None = None,
) -> Gradient:
    """The gradient of a NumPy function that returns one real number, compiled as by `jit`.

    It is taken with respect to the argument at `argnums`, and has that argument's form: an array, a
    float, or tuples, lists and dictionaries of them. A tuple of places gives a tuple of gradients.
    With `has_aux`, the function returns `(number, other)` and this gives `(gradient, other)`.

    The function works on copies of the caller's arrays. What has no derivative, or would be a
    break under `jit`, raises Refused with its line.

    >>> import numpy as np
    >>> def energy(u):
    ...     u[1:] -= u[:-1]
    ...     return np.sum(u[1:] ** 2)
    >>> lf.grad(energy)(np.array([0.0, 1.0, 3.0]))
    array([-2., -2.,  4.])
    """
    return Gradient(fn, argnums, False, bool(has_aux), backend)


def value_and_grad(
    fn: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    backend: str | None = None,
) -> Gradient:
    """As `grad`, but it gives `(value, gradient)` from one kernel.

    >>> lf.value_and_grad(lambda x, y: x * y**2, argnums=(0, 1))(2.0, 3.0)
    (np.float64(18.0), (np.float64(9.0), np.float64(12.0)))
    """
    return Gradient(fn, argnums, True, bool(has_aux), backend)
