import os
import subprocess
import sys

import numpy  # noqa: F401  threadpoolctl sees only the libraries that are loaded.
import pytest
from threadpoolctl import threadpool_info

# It prints whether OpenBLAS still has the threads that it started with.
SCRIPT = """
import os, sys, threading
import numpy as np

a = np.ones((1024, 1024), "f4")
a @ a
workers, environment = set(os.listdir("/proc/self/task")), dict(os.environ)
if sys.argv[1] == "beside a thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()

import loopfold as lf

assert (lf.jit(lambda a: np.sqrt(a @ a) * a + 1, strict=True)(a) == 33).all()
assert dict(os.environ) == environment
print(workers <= set(os.listdir("/proc/self/task")))
"""
HAS_WORKERS = any(
    pool.get("threading_layer") == "pthreads" and pool["num_threads"] > 1
    for pool in threadpool_info()
)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not HAS_WORKERS, reason="OpenBLAS has no threads")
@pytest.mark.parametrize(
    ("how", "setting", "is_left_alone"),
    [
        ("alone", {}, False),
        ("beside a thread", {}, True),
        ("alone", {"OPENBLAS_THREAD_TIMEOUT": "26"}, True),
    ],
)
def test_openblas_is_restarted_only_where_that_is_safe_and_not_the_users_choice(
    how, setting, is_left_alone
):
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, how], env=os.environ | setting)
    assert printed.decode().strip() == str(is_left_alone)
