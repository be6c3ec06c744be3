"""How many threads the process's surroundings ask for."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def default_threads() -> int:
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
