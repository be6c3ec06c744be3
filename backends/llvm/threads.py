"""How many threads a parallel loop uses."""

from operator import index

import threadpoolctl

from loopfold.backends.llvm.cpus import default_threads
from loopfold.backends.llvm.runtime.workers import MOST_THREADS, threads


def get_num_threads() -> int:
    """How many threads a parallel loop may use."""
    return threads.value


def set_num_threads(count: int | None) -> None:
    """Use this many threads from now on. Results do not depend on the number.

    None chooses afresh, as importing loopfold does: OMP_NUM_THREADS, or else one for each CPU that
    the affinity and a container's quota allow.
    """
    if count is None:
        count = min(default_threads(), MOST_THREADS)
    elif isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"the number of threads must be an integer or None, not {count!r}")
    elif not 1 <= index(count) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MOST_THREADS}, not {count}")
    threads.value = index(count)


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """The pool as threadpoolctl sees it. That knows a pool by a loaded library, so name LLVM's."""

    user_api = internal_api = "loopfold"
    filename_prefixes = ("libllvmlite",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        set_num_threads(min(max(num_threads, 1), MOST_THREADS))

    def get_version(self) -> None:
        return None


set_num_threads(None)
threadpoolctl.register(_Controller)
