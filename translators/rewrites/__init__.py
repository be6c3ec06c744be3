"""The checked steps that a schedule is made of."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from loopfold.translators.rewrites.caches import cache_read, cache_write
from loopfold.translators.rewrites.compute_at_reduction import compute_at_reduction
from loopfold.translators.rewrites.dead_code import remove_dead
from loopfold.translators.rewrites.distribution import fission
from loopfold.translators.rewrites.factoring import rfactor
from loopfold.translators.rewrites.guards import fuse_ifs, hoist_ifs
from loopfold.translators.rewrites.inlining import compute_inline
from loopfold.translators.rewrites.interchange import reorder
from loopfold.translators.rewrites.kinds import bind, parallel, unroll, vectorize
from loopfold.translators.rewrites.layout import permute_axes
from loopfold.translators.rewrites.merging import merge_loops
from loopfold.translators.rewrites.peeling import partition
from loopfold.translators.rewrites.placement import compute_at
from loopfold.translators.rewrites.reverse_placement import (
    reverse_compute_at,
    reverse_compute_inline,
)
from loopfold.translators.rewrites.rewrite import Primitive, Rewrite
from loopfold.translators.rewrites.run_inlining import inline_translate
from loopfold.translators.rewrites.shrinking import shrink_buffers
from loopfold.translators.rewrites.simple_placement import simple_compute_at
from loopfold.translators.rewrites.simplification import simplify
from loopfold.translators.rewrites.tiling import fuse, split, tile

__all__ = [
    "REWRITES",
    "Rewrite",
    "bind",
    "cache_read",
    "cache_write",
    "compute_at",
    "compute_at_reduction",
    "compute_inline",
    "fission",
    "fuse",
    "fuse_ifs",
    "hoist_ifs",
    "inline_translate",
    "merge_loops",
    "parallel",
    "partition",
    "permute_axes",
    "remove_dead",
    "reorder",
    "reverse_compute_at",
    "reverse_compute_inline",
    "rfactor",
    "shrink_buffers",
    "simple_compute_at",
    "simplify",
    "split",
    "tile",
    "unroll",
    "vectorize",
]

REWRITES: Mapping[str, Primitive[Any]] = MappingProxyType(
    {name: found for name in __all__ if isinstance(found := globals().get(name), Primitive)}
)
"""Every built-in rewrite by name: what schedule files, the reference and the property tests use."""
