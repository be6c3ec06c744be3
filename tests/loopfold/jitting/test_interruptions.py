"""An exception from a signal handler reaches the caller from anywhere, and leaves no mark."""

import gc
import signal
import sys
import warnings

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same

X = np.arange(12.0).reshape(3, 4)


def function(x):
    return np.tril(x * 2).sum(axis=0) + np.sqrt(2)


@pytest.fixture
def errors():
    """The exceptions that the handler of SIGUSR1 will raise."""
    pending = []

    def handler(*_):
        raise pending.pop()

    before = signal.signal(signal.SIGUSR1, handler)
    yield pending
    assert signal.signal(signal.SIGUSR1, before) is handler


def call_with_a_signal(jitted, at):
    """Send the signal on entering the first function whose code `at` accepts."""

    def watch(frame, event, _):
        if event == "call" and at(frame.f_code):
            sys.setprofile(None)
            signal.raise_signal(signal.SIGUSR1)

    sys.setprofile(watch)
    try:
        return jitted(X)
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("error", [ValueError, TimeoutError, AttributeError, lf.Refused])
@pytest.mark.parametrize(
    "place",
    ["signature", "getattr_static", "call_ufunc", "evaluate_now", "limited_schedule", "build"],
)
def test_while_compiling(error, place, errors):
    jitted = lf.jit(function, backend="numpy")
    errors.append(raised := error("out of time"))
    with warnings.catch_warnings(action="error"):
        with pytest.raises(error) as caught:
            call_with_a_signal(jitted, lambda code: code.co_name == place)
        assert caught.value is raised
        assert_same(jitted(X), function(X))


def test_while_llvm_holds_a_module(errors):
    jitted = lf.jit(function, strict=True)
    errors.append(TimeoutError())
    with pytest.raises(TimeoutError) as caught:
        call_with_a_signal(jitted, lambda code: code.co_name == "emit_object")
    caught.value.itself = caught.value  # Now only the garbage collector can free its frames.
    del caught
    gc.collect()
    assert_same(jitted(X), function(X))


@pytest.mark.parametrize("place", ["broadcast_shapes", "named_function"])
@pytest.mark.parametrize("error", [ValueError, AttributeError])
def test_while_making_a_library_call(error, place, errors):
    jitted = lf.jit(lambda x: np.cumsum(np.tanh(x * 1j)) + 1, backend="numpy", strict=True)
    jitted(X)
    errors.append(raised := error("out of time"))
    with pytest.raises(error) as caught:
        call_with_a_signal(jitted, lambda code: code.co_name == place)
    assert caught.value is raised


def test_while_checking_a_cached_call(errors):
    sizes = [1000]
    jitted = lf.jit(lambda x: x + sizes[0], backend="numpy", strict=True)
    jitted(X)
    sizes[0] = int("1000")
    errors.append(ValueError("out of time"))
    with pytest.raises(ValueError, match="out of time"):
        call_with_a_signal(jitted, lambda code: code.co_name == "is_same")


@pytest.mark.parametrize(
    "place", ["tracing.dispatch.call_ufunc", "jitting.compiling.limited_schedule"]
)
def test_a_memory_error_is_no_reason_to_fall_back(place, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    jitted = lf.jit(function, backend="numpy", strict=True)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(f"loopfold.{place}", exhausted)
        jitted(X)
    assert_same(jitted(X), function(X))
