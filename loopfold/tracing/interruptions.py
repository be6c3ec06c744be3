"""Carries an exception from a signal handler past every `except` in the compiler.

A handler may raise anything, at any line. To the code that it interrupts, its ValueError looks
like a rule that does not apply, and its TimeoutError like a function that cannot be traced.
"""

import contextvars
import ctypes
import threading
import traceback
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from itertools import takewhile
from types import FrameType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_signal = import_module("_signal")
"""The core of `signal`, without the wrappers, which themselves catch ValueError."""
_SIGNALS = tuple(_signal.valid_signals())
_sigaction = ctypes.CDLL(None).sigaction
_ROOM_FOR_AN_ACTION = 512
_DELICATE = ("llvmlite", "loopfold.backends.llvm.native", "weakref", "warnings", "contextlib")


class _Interrupted(BaseException):
    """Unwinds the compiler as KeyboardInterrupt would."""


def interruptible(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function end with what a signal handler raises while it runs, whatever it catches."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        if threading.current_thread() is not threading.main_thread():  # No handler runs here.
            return function(*args, **kwargs)
        raised: list[BaseException] = []
        phase = "running"

        def relay(handler: Callable[..., Any], number: int, frame: Any) -> None:
            try:
                handler(number, frame)
            except BaseException as error:
                if phase == "over":  # Someone kept the relay.
                    raise
                raised.append(error)
                if phase == "running" and _can_unwind(frame):
                    raise _Interrupted from None
                error.__traceback__ = None  # It leads back to the interrupted frames.

        found = {number: _signal.getsignal(number) for number in _SIGNALS}
        handlers = {number: handler for number, handler in found.items() if callable(handler)}
        relays = {number: partial(relay, handler) for number, handler in handlers.items()}
        try:
            for number in handlers:
                _set_handler(number, relays[number])
            # In a copy of the context, an `np.errstate` that is cut short changes nothing.
            return contextvars.copy_context().run(function, *args, **kwargs)
        finally:
            phase = "restoring"
            for number, handler in handlers.items():
                if _signal.getsignal(number) is relays[number]:
                    _set_handler(number, handler)
            phase = "over"
            if raised:  # Even if nothing was unwound, or some C code swallowed the _Interrupted.
                raise raised[0] from raised[0].__cause__

    return run


def _can_unwind(frame: FrameType) -> bool:
    """Not from a finaliser, nor halfway through a change of filters, nor with LLVM objects in hand.

    A traceback would leave those to the garbage collector, which frees them in a fatal order.
    """
    frames = (each for each, _ in traceback.walk_stack(frame))
    return not any(
        each.f_code.co_name == "__del__" or each.f_globals.get("__name__", "").startswith(_DELICATE)
        for each in takewhile(lambda each: each.f_globals is not globals(), frames)
    )


def _set_handler(number: int, handler: Callable[..., Any]) -> None:
    """`signal.signal` alone would also undo `siginterrupt`, and replace a handler written in C."""
    action = ctypes.create_string_buffer(_ROOM_FOR_AN_ACTION)
    _sigaction(number, None, action)
    try:
        _signal.signal(number, handler)
    finally:
        _sigaction(number, action, None)
