"""The one way in which a pure function of interned nodes remembers its answers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_ANSWERS_EACH = 2**15  # Enough for one very long program.
_memoized: list[Any] = []


def memoized(function: F, answers: int = _ANSWERS_EACH) -> F:
    """Remember a function's latest answers. No caller can tell, but by the time that it takes."""
    _memoized.append(remembering := lru_cache(answers)(function))
    return cast(F, remembering)


def briefly_memoized(function: F) -> F:
    """The same, where one answer may be as long as the program."""
    return memoized(function, 256)


def forget_answers() -> None:
    """Free every remembered answer, and the nodes that those keep alive."""
    for function in _memoized:
        function.cache_clear()
