"""How many threads a parallel loop uses."""

from operator import index

from loopfold.backends.llvm.runtime import pool

_MOST_THREADS = 1024


def get_num_threads() -> int:
    """How many threads a parallel loop may use. At first, one for each usable CPU."""
    return pool.threads.value


def set_num_threads(count: int | None) -> None:
    """Use this many threads from now on, or with None as many as the CPU affinity now allows.

    Results do not depend on the number.
    """
    if count is None:
        count = pool.usable_cpus()
    elif isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"the number of threads must be an integer or None, not {count!r}")
    elif not 1 <= index(count) <= _MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {_MOST_THREADS}, not {count}")
    pool.threads.value = index(count)
