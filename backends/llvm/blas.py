"""Keeping OpenBLAS's idle threads off the cores that a kernel is about to use."""

import os
import threading
from collections.abc import Iterable
from functools import cache

from threadpoolctl import ThreadpoolController

from loopfold.adt import Call

_USERS = ("matmul", "dot", "vdot", "inner", "tensordot", "einsum", "cov", "corrcoef", "linalg.")
_SETTING, _LOG_CYCLES = "OPENBLAS_THREAD_TIMEOUT", "18"  # About as long as our own threads spin.


def share_cores_with(calls: Iterable[Call]) -> None:
    """If a call may use OpenBLAS, have its threads spin for 0.1 ms after a job, and not 0.1 s.

    That restarts them, as a fork does, which is safe only while no other thread can be using them.
    """
    is_ours_to_set = _SETTING not in os.environ and threading.active_count() == 1
    if is_ours_to_set and any(call.function.startswith(_USERS) for call in calls):
        _shorten_spins()


@cache
def _shorten_spins() -> None:
    os.environ[_SETTING] = _LOG_CYCLES
    try:
        for each in ThreadpoolController().select(internal_api="openblas").lib_controllers:
            names = "openblas_read_env", "blas_thread_shutdown_"
            if each.threading_layer == "pthreads" and all(hasattr(each.dynlib, n) for n in names):
                for name in names:
                    getattr(each.dynlib, name)()
    finally:
        del os.environ[_SETTING]
