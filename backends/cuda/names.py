"""A program's names as C++ identifiers."""

import re
from collections.abc import Hashable

from loopfold.adt import OPERATORS, Tensor, Var

LIBRARY_NAMES = {
    "absolute": "fabs",
    "power": "pow",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}
"""CUDA's name for a float operator, where it is not NumPy's."""

_WORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class compl concept const const_cast consteval constexpr constinit continue co_await
    co_return co_yield decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq
    threadIdx blockIdx blockDim gridDim warpSize atomicMin lf exchange linux unix errno NAN
"""
_FUNCTIONS = (*OPERATORS, *LIBRARY_NAMES.values())
_RESERVED = frozenset([*_WORDS.split(), *_FUNCTIONS, *(f"{name}f" for name in _FUNCTIONS)])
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
