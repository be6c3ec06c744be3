"""How many threads a parallel loop uses."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from operator import index
from pathlib import Path, PurePosixPath

import threadpoolctl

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
        count = min(_default_threads(), MOST_THREADS)
    elif isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"the number of threads must be an integer or None, not {count!r}")
    elif not 1 <= index(count) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MOST_THREADS}, not {count}")
    threads.value = index(count)


def _default_threads() -> int:
    """OMP_NUM_THREADS, or else one for each CPU that the affinity and the quotas allow."""
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return _requested() or min([usable, *cpu_quotas()])


def _requested() -> int | None:
    """OMP_NUM_THREADS lists a count for each level of nesting, and the pool has one level."""
    try:
        count = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])
    except ValueError:
        return None
    return count if count > 0 else None


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """The CPUs, rounded up, that each control group around this process is limited to."""
    for folder in _control_groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            # With no limit, the quota is "max" in version 2 and -1 in version 1.
            with suppress(OSError, ValueError):
                words = [word for name in names for word in (folder / name).read_text().split()]
                quota, period = map(int, words)
                if quota > 0 and period > 0:
                    yield -(-quota // period)


def _control_groups(root: Path) -> Iterator[Path]:
    """Where the process's groups and their ancestors may be. A container sees its own on top."""
    try:
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes())
    except OSError:
        return
    for line in memberships.splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            for mount in (controllers, "cpu") if controllers else ("",):
                yield from (root / "sys/fs/cgroup" / mount / g for g in (group, *group.parents))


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
