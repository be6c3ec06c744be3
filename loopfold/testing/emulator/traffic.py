"""What a kernel's accesses would cost a device, worked out from a log of them.

The lanes of a warp make one request where they reach one place in the code on the same trip of each
loop. No cache is modelled, and no access is optimised away.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ACCESS = np.dtype(
    [(name, "i8") for name in ["block", "thread", "site", "trip", "region", "at", "bytes"]]
)
"""A line of the log. Region 0 is shared memory."""
WARP, SECTOR_BYTES, BANKS, BANK_BYTES = 32, 32, 32, 4


@dataclass
class Traffic:
    """Running totals over launches."""

    bytes_moved: int = 0
    uncoalesced: Counter[str] = field(default_factory=Counter)
    bank_conflicts: int = 0

    def add(self, log: Any, names: Sequence[str]) -> None:
        """Count one launch, whose regions of memory have these names."""
        self.bank_conflicts += _bank_conflicts(log[log["region"] == 0])
        for region, name in enumerate(names[1:], 1):
            sectors, fewest = _sectors(log[log["region"] == region])
            self.bytes_moved += SECTOR_BYTES * int(sectors.sum())
            # One sector more is only a start between two of them.
            wasteful = (sectors >= 2 * fewest) & (sectors > fewest + 1)
            self.uncoalesced += {name: int(wasteful.sum())}


def _groups(*columns: Any) -> Any:
    """For each row a number, from 0 up, that it shares with the rows that equal it."""
    order = np.lexsort(columns)
    changes = np.any([column[order][1:] != column[order][:-1] for column in columns], axis=0)
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = np.cumsum(changes)
    return numbers


def _firsts(*columns: Any) -> Any:
    """The first of each set of equal rows."""
    return np.unique(_groups(*columns), return_index=True)[1]


def _requests(log: Any) -> Any:
    return _groups(log["block"], log["thread"] // WARP, log["site"], log["trip"])


def _sectors(log: Any) -> tuple[Any, Any]:
    """For each request, the sectors that it touches, and how many its bytes would fill."""
    request = _requests(log)
    sectors, elements = (_firsts(request, log["at"] // unit) for unit in (SECTOR_BYTES, 1))
    wanted = np.bincount(request[elements], log["bytes"][elements])
    return np.bincount(request[sectors]), np.ceil(wanted / SECTOR_BYTES)


def _bank_conflicts(log: Any) -> int:
    """The extra turns taken where lanes want different words of one bank."""
    # Wide accesses are served for half or a quarter of the warp at a time.
    part = log["thread"] % WARP * np.maximum(log["bytes"], BANK_BYTES) // (BANKS * BANK_BYTES)
    turn, word = _groups(_requests(log), part), log["at"] // BANK_BYTES
    wanted = _firsts(turn, word)
    queues = np.bincount(
        turn[wanted] * BANKS + word[wanted] % BANKS, minlength=(turn.max(initial=-1) + 1) * BANKS
    )
    return int(np.sum(queues.reshape(-1, BANKS).max(axis=1) - 1))
