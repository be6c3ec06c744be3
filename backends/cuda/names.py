"""A program's names as C++ identifiers."""

import re
from collections.abc import Hashable

from loopfold.adt import OPERATORS, DType, Tensor, Var
from loopfold.backends.c_names import KEYWORDS, math_function

_WORDS = "threadIdx blockIdx blockDim gridDim warpSize atomicMin lf exchange linux unix errno NAN"
_FUNCTIONS = (math_function(op, dtype) for op in OPERATORS for dtype in (DType.F32, DType.F64))
_OPERATORS = (op + suffix for op in OPERATORS for suffix in ("", "f"))
_RESERVED = frozenset([*KEYWORDS.split(), *_WORDS.split(), *_OPERATORS, *_FUNCTIONS])
_MAY_BE_A_MACRO = re.compile(r"cuda[A-Z]|CU|NV|[A-Z][A-Z0-9_]{3,}$|[^A-Za-z]|$")


class Identifiers:
    """Gives each thing an identifier of its own, which is its name wherever that is safe."""

    def __init__(self) -> None:
        self._given: dict[Hashable, str] = {}
        self._taken = set(_RESERVED)

    def of(self, named: Tensor | Var, suffix: str = "") -> str:
        """The identifier of a tensor or a variable, or of something that goes with it."""
        if (named, suffix) not in self._given:
            self._given[named, suffix] = self.fresh(named.name + suffix)
        return self._given[named, suffix]

    def fresh(self, hint: str) -> str:
        """An identifier that nothing else has."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")
        stem = f"v_{stem}".strip("_") if _MAY_BE_A_MACRO.match(stem) else stem
        name, number = stem, 0
        while name in self._taken:
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name)
        return name
