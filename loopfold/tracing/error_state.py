"""The caller's `np.errstate`, and the warnings that NumPy gives while a function is traced."""

import contextvars
import inspect
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np

from loopfold.tracing.views import View

_KINDS = {"divide by zero": "divide", "overflow": "over", "underflow": "under"}
_probe = contextvars.Context()
_probe.run(np.seterr, all="ignore")
(_STATE,) = _probe
"""The context variable in which NumPy keeps the modes. Each change gives it a new value."""


def watched_errors() -> frozenset[str]:
    """The kinds of floating-point error for which the caller wants more than a warning."""
    return _watched_in(_STATE.get(None))


@lru_cache(maxsize=16)
def _watched_in(state: Any) -> frozenset[str]:
    return frozenset(kind for kind, mode in np.geterr().items() if mode not in ("ignore", "warn"))


def report_overflowing_literals(operands: Sequence[Any]) -> None:
    """Have NumPy report a Python float that is too large for its arrays, as a Const would not."""
    for literal in (x for x in operands if type(x) is float and abs(x) > 1):
        floats = {x.dtype for x in operands if type(x) is View and x.dtype.kind in "fc"}
        if len(floats) == 1:
            floats.pop().numpy.type(literal)


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning about literals, which NumPy would give on every call."""

    message: str
    category: type[Warning] = RuntimeWarning
    kind: str | None = None
    """What `np.errstate` calls it, if it is a floating-point error."""

    def give(self) -> None:
        """Warn the caller of the jitted function."""
        if self.kind is None or dict(np.geterr())[self.kind] == "warn":
            warnings.warn(self.message, self.category, stacklevel=callers_level())


def callers_level() -> int:
    """The `stacklevel` at which the function that asks should warn, to blame the user's call."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = takewhile(lambda f: f.f_globals.get("__name__", "").startswith("loopfold."), frames)
    return len(list(ours))


class Notices:
    """Collects the Notices of one trace."""

    def __init__(self) -> None:
        self.found: dict[Notice, None] = {}

    def of_arithmetic(self) -> np.errstate:
        """A context in which floating-point errors come here, whatever the caller's modes."""
        return np.errstate(all="log", call=self)

    def write(self, line: str) -> None:
        """How NumPy logs one."""
        message = line.removeprefix("Warning: ").strip()
        kind = _KINDS.get(message.partition(" encountered")[0], "invalid")
        self.found[Notice(message, kind=kind)] = None

    @contextmanager
    def of_warnings(self) -> Iterator[None]:
        """A context in which this thread's warnings come here. It lifts all threads' filters."""
        thread, show = threading.get_ident(), warnings.showwarning

        def collect(message: Any, category: Any, *place: Any) -> None:
            if threading.get_ident() == thread:
                self.found[Notice(str(message), category)] = None
            else:
                show(message, category, *place)

        with warnings.catch_warnings(action="always"):
            warnings.showwarning = collect  # type: ignore[assignment]
            yield
