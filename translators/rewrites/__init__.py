"""The checked steps that a schedule is made of."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from loopfold.translators.rewrites.cleanup.dead_code import remove_dead
from loopfold.translators.rewrites.cleanup.guards import fuse_ifs, hoist_ifs
from loopfold.translators.rewrites.cleanup.if_conversion import convert_ifs
from loopfold.translators.rewrites.cleanup.multiply_add import fuse_multiply_add
from loopfold.translators.rewrites.cleanup.simplification import simplify
from loopfold.translators.rewrites.context import LoopContext
from loopfold.translators.rewrites.loops.calls import expand_call
from loopfold.translators.rewrites.loops.distribution import fission
from loopfold.translators.rewrites.loops.interchange import reorder
from loopfold.translators.rewrites.loops.kinds import bind, parallel, unroll, vectorize
from loopfold.translators.rewrites.loops.merging import merge_loops
from loopfold.translators.rewrites.loops.partial_reductions import rfactor
from loopfold.translators.rewrites.loops.partial_scans import split_scan
from loopfold.translators.rewrites.loops.peeling import partition
from loopfold.translators.rewrites.loops.renaming import rename
from loopfold.translators.rewrites.loops.scatters import invert_scatter
from loopfold.translators.rewrites.loops.shifting import shift, skew
from loopfold.translators.rewrites.loops.specializing import specialize
from loopfold.translators.rewrites.loops.swapping import swap
from loopfold.translators.rewrites.loops.tiling import fuse, split, tile
from loopfold.translators.rewrites.placement.compute_at import compute_at
from loopfold.translators.rewrites.placement.compute_at_reduction import compute_at_reduction
from loopfold.translators.rewrites.placement.inlining import compute_inline
from loopfold.translators.rewrites.placement.inlining_adjacent_stores import inline_translate
from loopfold.translators.rewrites.placement.reverse_compute_at import (
    reverse_compute_at,
    reverse_compute_inline,
)
from loopfold.translators.rewrites.placement.simple_compute_at import simple_compute_at
from loopfold.translators.rewrites.placement.sliding import slide
from loopfold.translators.rewrites.rewrite import Primitive, Rewrite
from loopfold.translators.rewrites.storage.caches import cache_read, cache_write
from loopfold.translators.rewrites.storage.double_buffering import double_buffer
from loopfold.translators.rewrites.storage.layout import permute_axes
from loopfold.translators.rewrites.storage.shrinking import shrink_buffers

__all__ = [
    "REWRITES",
    "LoopContext",
    "Rewrite",
    "bind",
    "cache_read",
    "cache_write",
    "compute_at",
    "compute_at_reduction",
    "compute_inline",
    "convert_ifs",
    "double_buffer",
    "expand_call",
    "fission",
    "fuse",
    "fuse_ifs",
    "fuse_multiply_add",
    "hoist_ifs",
    "inline_translate",
    "invert_scatter",
    "merge_loops",
    "parallel",
    "partition",
    "permute_axes",
    "remove_dead",
    "rename",
    "reorder",
    "reverse_compute_at",
    "reverse_compute_inline",
    "rfactor",
    "shift",
    "shrink_buffers",
    "simple_compute_at",
    "simplify",
    "skew",
    "slide",
    "specialize",
    "split",
    "split_scan",
    "swap",
    "tile",
    "unroll",
    "vectorize",
]

REWRITES: Mapping[str, Primitive[Any]] = MappingProxyType(
    {name: found for name in __all__ if isinstance(found := globals().get(name), Primitive)}
)
"""Every built-in rewrite by name: what schedule files, the reference and the property tests use."""
