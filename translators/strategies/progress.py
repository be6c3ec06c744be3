"""Telling whether rewriting still changes a tree, and whether it will ever stop."""

from collections.abc import Callable, Hashable
from itertools import count
from typing import Any

from loopfold.adt import Program, Refused
from loopfold.adt.interning import is_interned, strict_key
from loopfold.adt.tree import is_tree
from loopfold.translators.strategies.families import size_of

_SPARE_NODES, _SPARE_ROUNDS, _VISITS_A_NODE = 4096, 256, 64


def _most_growth(size: int) -> int:
    return _SPARE_NODES + 16 * size


def require_progress(size: Callable[[], int], depth: int, visits: int) -> None:
    """Refuse a traversal that has gone deeper or longer than the size of its tree can explain."""

    def is_too_far(size: int) -> bool:
        return depth > _SPARE_NODES + 2 * size or visits > _VISITS_A_NODE * _most_growth(size)

    if is_too_far(0) and is_too_far(size()):  # Most end before their tree needs measuring.
        raise Refused("runaway growth or a cycle: the rules keep matching in what they have made")


def settled(start: Any, step: Callable[[Any], Any]) -> Any:
    """Apply `step` until it changes nothing. Raises Refused where that would never end."""
    tree, landmark, marked, size = start, start, 0, 0
    for rounds in count(1):
        if is_same(new := step(tree), tree):
            break
        tree = new
        # Measuring reads the whole tree: most nodes settle before it, and a long run is sampled.
        if 3 < rounds < 64 or rounds % 64 == 0:
            if is_same(tree, landmark):
                raise Refused(f"a cycle: round {rounds} comes back to round {marked}")
            size, now = size or size_of(start), size_of(tree)
            if now > _most_growth(size):
                raise Refused(f"runaway growth: from {size} to {now} nodes in {rounds} rounds")
            if rounds > _SPARE_ROUNDS + size:
                raise Refused(f"still changing after {rounds} rounds")
            if rounds >= 2 * marked:
                landmark, marked = tree, rounds
    return tree


def is_same(first: Any, second: Any) -> bool:
    """Whether two trees are equal. One written by hand is compared as `@data` would compare it."""
    if first is second or is_interned(first) or isinstance(first, Program):
        return first is second or (type(first) is type(second) and first == second)
    pairs, compared = [(first, second)], {}
    while pairs:
        a, b = pair = pairs.pop()
        if a is b or (id(a), id(b)) in compared:
            continue
        compared[id(a), id(b)] = pair
        if type(a) is not type(b) or a is second or b is first:  # No tree is a part of itself.
            return False
        ours, theirs = _contents(a), _contents(b)
        if ours is None or theirs is None:
            if not isinstance(a, Hashable) or strict_key(a) != strict_key(b):
                return False
        elif len(ours) != len(theirs):
            return False
        else:
            pairs += zip(ours, theirs, strict=True)
    return True


def _contents(value: Any) -> list[Any] | None:
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    is_by_hand = is_tree(value) and not is_interned(value)
    return list(value.__reduce_ex__(2)[1:3]) if is_by_hand else None
