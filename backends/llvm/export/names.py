"""A program's names as C and C++ can take them."""

import ctypes
import re
from collections.abc import Iterable

from loopfold.backends.c_names import KEYWORDS

_MACROS = """
    I complex imaginary noreturn errno stdin stdout stderr assert offsetof linux unix main std
    atexit pthread_atfork isnormal fpclassify signbit isfinite typeof_unqual
"""
_TAKEN = frozenset((KEYWORDS + _MACROS).split())
_MAY_BE_DEFINED = re.compile(r"[A-Z][A-Z0-9_]{2,}|\w+_t|B0")
"""How the system's headers spell their other macros, and their types."""


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A different identifier for each name, which is the name itself wherever that is safe.

    >>> identifiers(["x", "int", "int_", "größe"])
    {'x': 'x', 'int': 'int_', 'int_': 'int__', 'größe': 'gru00f6u00dfe'}
    """
    found: dict[str, str] = {}
    for name in names:
        word = re.sub(r"[^\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", name)
        word = f"v{word}" if re.match("_[_A-Z]", word) else word
        word += "_" if word in _TAKEN or _MAY_BE_DEFINED.fullmatch(word) else ""
        while word in found.values():
            word += "_"
        found[name] = word
    return found


def function_name(name: str) -> str:
    """An identifier that does not take the place of a function of the C library, such as `exp`."""
    word = identifiers([name])[name]
    return f"{word}_kernel" if word.startswith("_") or hasattr(ctypes.CDLL(None), word) else word
