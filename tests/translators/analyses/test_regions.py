"""Regions against the points that plain Python enumerates."""

from itertools import product

import pytest

import loopfold as lf
from loopfold.adt import Var
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.footprints import element, enclosure, touched
from loopfold.translators.analyses.regions import within
from loopfold.translators.analyses.sites import find_loop, inside


def reads_of(position):
    program = lf.parse(f"""
    def f(A: i64[64], I: i64[4], C: InOut[i64]):
        for i in range(5):
            for k in range(4):
                for m in range(k + 1):
                    C[()] += A[{position}]
    """).unwrap()
    (body,) = inside(find_loop(program, "i"))
    return [access for access in accesses(body) if access.tensor.name == "A"], body.frames


def members(region, i):
    """The elements in a region, by running its conditions as Python."""
    named = region.renamed({element(1)[0]: Var("e")}).conditions()
    tests = [str(condition).splitlines() for condition in named]

    def holds(lines, e):
        names = {"i": i, "e": e}
        exec("\n".join(lines[:-1]), names)
        return eval(lines[-1], names)

    return {e for e in range(64) if all(holds(lines, e) for lines in tests)}


@pytest.mark.parametrize(
    "position", ["7 - k", "k - m + 3", "(i + k) % 4", "4 * i + 2 * k", "(i + m) // 2", "i", "9"]
)
def test_affine_regions_are_exact(position):
    reads, frames = reads_of(position)
    region = touched(reads, frames)
    assert region.exact
    for i in range(5):
        points = ({"i": i, "k": k, "m": m} for k, m in product(range(4), repeat=2) if m <= k)
        expected = {eval(position, point) for point in points}
        assert members(region, i) == expected
        assert members(enclosure(reads, frames), i) >= expected
        start, length = region.window(element(1)[0], within(frames))
        first = eval(str(start), {"i": i})
        assert expected <= set(range(first, first + length))


@pytest.mark.parametrize("position", ["k * m", "I[k]", "i * k"])
def test_other_regions_are_too_large_and_prove_nothing(position):
    reads, frames = reads_of(position)
    region = touched(reads, frames)
    assert not region.exact and members(region, 2) == set(range(64))
    assert not region <= region and region - region
