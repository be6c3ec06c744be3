"""`jit` in a real process: threads, forks, signals, exit, and the limits of memory."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import loopfold as lf
from loopfold.jitting import kernels
from tests.loopfold.jitting.agreement import assert_same

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run_script(script):
    prelude = "import os, sys, threading, numpy as np, loopfold as lf\nlf.set_num_threads(3)\n"
    command = [sys.executable, "-c", prelude + dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def centred(x):
    return np.sort(x - x.max(axis=1, keepdims=True), axis=0) * 2


def test_threads_compile_evict_and_run_at_once(monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_ENTRIES", 2)
    jitted, rng = lf.jit(centred, strict=True), np.random.default_rng(0)
    inputs = [rng.random((1500 + n, 64 + n // 8)) for n in range(32)]
    with ThreadPoolExecutor(8) as pool:
        assert_same(list(pool.map(jitted, inputs)), list(map(centred, inputs)))


def test_fork_and_exit_while_other_threads_compile_and_run():
    printed = run_script("""
        import atexit, itertools, signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads.
        def f(x):
            return np.cumsum((x * 2).max(axis=1)) + 1
        jitted, x = lf.jit(f, strict=True), np.ones((2000, 300))
        def is_right(jitted, x):
            return (jitted(x) == f(x)).all()
        def compile_forever():
            for n in itertools.count(2):
                assert is_right(lf.jit(f), np.ones((5, n)))
        def run_forever():
            while True:
                assert is_right(jitted, x)
        assert is_right(jitted, x)
        for work in (compile_forever, run_forever):
            threading.Thread(target=work, daemon=True).start()
        for n in range(2):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if is_right(jitted, x) and is_right(jitted, x[:, n + 1 :]) else 1)
            assert os.waitpid(child, 0)[1] == 0
        atexit.register(lambda: print(is_right(jitted, x)))
    """)
    assert printed == "True\n"


@pytest.mark.parametrize("lock", ["llvmlite.binding.ffi.lib._lock", "loopfold.adt.interning._lock"])
def test_a_child_compiles_though_another_thread_held_a_lock_at_the_fork(lock):
    printed = run_script(f"""
        import signal, time, warnings, llvmlite.binding, loopfold.adt.interning
        warnings.simplefilter("ignore", DeprecationWarning)
        lf.jit(np.negative)(np.ones(3))
        holding = threading.Event()
        def hold():
            with {lock}:
                holding.set()
                time.sleep(0.2)
        threading.Thread(target=hold).start()
        holding.wait()
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(int(lf.jit(np.square, strict=True)(np.full(3, 3.0))[0]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)
    assert printed == "9\n"


def test_ctrl_c_stops_a_loop_of_steps_between_two_kernels():
    def count(u):
        for _ in range(400):
            u[1:] = np.maximum(u[1:], u[:-1]) + 1

    def interrupt_once_started():
        while u[-1, -1] == 0:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    jitted, u = lf.jit(count, strict=True), np.zeros((8000, 1000))
    jitted(small := np.zeros((3, 1000)))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt_once_started, daemon=True).start()
            jitted(u)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert 0 < u[-1, -1] < 400 and (u[1:] == u[-1, -1]).all()
    jitted(small)
    assert small[-1, -1] == 800


def test_ctrl_c_while_compiling_leaves_the_function_usable():
    interrupts = [KeyboardInterrupt]

    def schedule(program):
        if interrupts:
            raise interrupts.pop()
        return lf.verify(program)

    jitted = lf.jit(np.negative, schedule=schedule, strict=True)
    with pytest.raises(KeyboardInterrupt):
        jitted(np.ones(3))
    with ThreadPoolExecutor(1) as pool:
        assert_same(pool.submit(jitted, np.ones(3)).result(), -np.ones(3))


def test_too_large_a_result_or_temporary_is_a_memory_error():
    def through_a_temporary(x, y):
        y += np.sort(x * 2)[0]

    huge, y = np.broadcast_to(1.0, 2**55), np.zeros(3)
    for function in (lambda x, y: x + 1, through_a_temporary):
        jitted = lf.jit(function, strict=True)
        with pytest.raises(MemoryError):
            jitted(huge, y)
        assert not y.any()
        assert_same(jitted(huge[:5], np.zeros(3)), function(huge[:5], np.zeros(3)))


@linux_only
def test_more_than_two_to_the_31_elements():
    def summary(x):
        x[-3:] += 1
        return x.max(), x[2**31 :] * 2, x[:: -(2**30)] + 0

    x = np.zeros(2**31 + 37, np.uint8)  # Pages that are only read take no memory.
    x[-1] = 8
    largest, tail, sampled = lf.jit(summary, strict=True)(x)
    assert largest == 9 and list(sampled) == [9, 0, 0]
    assert list(tail) == [0] * 34 + [2, 2, 18]


class Hostile:
    def __array__(self, *args, **kwargs):
        raise RuntimeError("no array")

    def __len__(self):
        return 8

    shape, dtype, flags = (8,), np.dtype(float), np.ones(8).flags


def awkward_values():
    endless = []
    endless.append(endless)
    read_only = np.ones(8)
    read_only.flags.writeable = False
    return [
        *(None, "text", b"bytes", 3, 2**70, 1j, [1.0] * 8, {}, endless, object(), Hostile(), print),
        *(np.ones(8, dtype) for dtype in (">f8", "f2", "O", "U1", "m8[s]", "f8,f8")),
        *(np.ones(shape) for shape in ((), 0, 1, 7, (8, 1), (1,) * 40)),
        np.ma.array(np.ones(8), mask=True),
        np.zeros(65, np.uint8)[1:].view(float),
        np.zeros(8, "f8,u1")["f0"],
        as_strided(np.ones(1), (8,), (0,)),
        np.arange(8.0)[::-1],
        memoryview(np.ones(8)),
        read_only,
    ]


def outcome(function, *args):
    try:
        with warnings.catch_warnings(action="ignore"):
            return repr((function(*args), [a for a in args if isinstance(a, np.ndarray)]))
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("place", [0, 1])
def test_a_bad_argument_does_what_it_does_to_numpy(place):
    def update(x, y):
        y += x * 2
        return y * 3

    def arguments(number):
        args = [np.arange(8.0), np.ones(8)]
        args[place] = awkward_values()[number]
        return args

    jitted = lf.jit(update)
    jitted(np.ones(8), np.ones(8))
    for number in range(len(awkward_values())):
        assert outcome(jitted, *arguments(number)) == outcome(update, *arguments(number)), number


def test_evicted_code_is_freed_at_once(monkeypatch):
    libraries, link = [], sys.modules["loopfold.backends.llvm.compiler"].link

    def watched_link(*args):
        libraries.append(weakref.ref(library := link(*args)))
        return library

    monkeypatch.setattr("loopfold.backends.llvm.compiler.link", watched_link)
    monkeypatch.setattr(kernels, "_MOST_ENTRIES", 2)
    jitted = lf.jit(np.negative, strict=True)
    for dtype in ("f4", "f8", "f4", "i8"):
        jitted(np.ones(5, dtype))
    assert [library() is not None for library in libraries] == [True, False, True]
    del jitted
    gc.collect()
    assert not any(library() for library in libraries)


def test_a_call_keeps_no_argument_alive():
    jitted, x = lf.jit(centred, strict=True), np.ones((9, 4))
    watchers = [weakref.ref(x), weakref.ref(jitted(x))]
    del x
    assert not any(watcher() is not None for watcher in watchers)
