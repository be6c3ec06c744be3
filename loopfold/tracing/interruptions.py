"""Carries an exception from a signal handler past every `except` in the compiler.

A handler may raise anything, at any line. To the code that it interrupts, its ValueError looks
like a rule that does not apply, and its TimeoutError like a function that cannot be traced.
"""

import ctypes
import signal
import threading
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_SIGNALS = tuple(signal.valid_signals())
_sigaction = ctypes.CDLL(None).sigaction
_ROOM_FOR_AN_ACTION = 512


class _Interrupted(BaseException):
    """Unwinds the compiler as KeyboardInterrupt would."""


def interruptible(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function end with what a signal handler raises while it runs, whatever it catches."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        if threading.current_thread() is not threading.main_thread():  # No handler runs here.
            return function(*args, **kwargs)
        raised: list[BaseException] = []
        running = True

        def relay(handler: Callable[..., Any], number: int, frame: Any) -> None:
            try:
                handler(number, frame)
            except BaseException as error:
                if not running:
                    raise
                raised.append(error)
                raise _Interrupted from None

        found = {number: signal.getsignal(number) for number in _SIGNALS}
        handlers = {number: handler for number, handler in found.items() if callable(handler)}
        relays = {number: partial(relay, handler) for number, handler in handlers.items()}
        try:
            for number in handlers:
                _set_handler(number, relays[number])
            return function(*args, **kwargs)
        finally:
            running = False
            for number, handler in handlers.items():
                if signal.getsignal(number) is relays[number]:
                    _set_handler(number, handler)
            if raised:  # Even if a `__del__` or some C code has swallowed the _Interrupted.
                raise raised[0] from raised[0].__cause__

    return run


def _set_handler(number: int, handler: Callable[..., Any]) -> None:
    """`signal.signal` alone would also undo `siginterrupt`, and replace a handler written in C."""
    action = ctypes.create_string_buffer(_ROOM_FOR_AN_ACTION)
    _sigaction(number, None, action)
    try:
        signal.signal(number, handler)
    finally:
        _sigaction(number, action, None)
