"""Under a loop that fuses two tile loops, a tile is as small and as plain as under the two."""

import pytest

import loopfold as lf
from tests.translators.rewrites.checks import headers, rewritten
from tests.translators.rewrites.placement.test_sliding import BLUR, shapes

FUSED = lf.seq(lf.tile("i", "j", 4, 3), lf.fuse("i_o", "j_o"))


def blur(rows, columns):
    return BLUR.replace("N", rows).replace("M", columns)


@pytest.mark.parametrize("sizes", ["8 9", "13 10", "N 10", "13 M", "N M"])
def test_compute_at_allocates_one_tile(sizes):
    steps = FUSED, lf.compute_at("T", "i_o_j_o"), lf.parallel("i_o_j_o")
    assert shapes(rewritten(blur(*sizes.split()), *steps)) == {"T": "6, 3"}


@pytest.mark.parametrize("sizes", ["13 10", "N M"])
def test_clamped_reads_need_no_larger_a_tile(sizes):
    text = BLUR.replace("T[i, j]", "T[i, maximum(j - 1, 0)]")
    text = text.replace("T[i + 2, j]", "T[i + 2, minimum(j + 1, M - 1)]")
    rows, columns = sizes.split()
    after = rewritten(
        text.replace("N", rows).replace("M", columns), FUSED, lf.compute_at("T", "i_o_j_o")
    )
    assert shapes(after) == {"T": "6, 5"}


def test_whole_tiles_have_constant_extents_and_no_guards():
    steps = FUSED, lf.split("i_o_j_o", 2), lf.compute_at("T", "i_o_j_o_i")
    after = rewritten(blur("8", "9"), *steps, lf.cache_read("A", "i_o_j_o_i"))
    assert shapes(after) == {"T": "6, 3", "A_read": "6, 5"}
    extents = [header.partition("range")[2] for header in headers(after)]
    assert extents == [f"({n})" for n in (3, 2, 6, 5, 6, 3, 4, 3)]
