import mmap
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from loopfold.backends import memory
from loopfold.backends.llvm.runtime.scratch import MOST_SPARE_BYTES

LARGE = (300, 500)


@pytest.mark.parametrize("shape", [(), (0, 5), (3, 4), LARGE])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_result_is_laid_out_like_numpys(shape, order):
    theirs = np.empty(shape, np.float32, order)
    ours = memory.empty(shape, np.float32, theirs.strides if order == "F" else None)
    assert type(ours) is np.ndarray
    assert ours.flags.owndata
    assert ours.base is None
    assert (ours.shape, ours.strides, ours.dtype) == (theirs.shape, theirs.strides, theirs.dtype)
    ours[...] = 2
    assert (pickle.loads(pickle.dumps(ours)) == 2).all()


def test_large_results_are_aligned_and_their_memory_comes_back():
    first = memory.empty(LARGE, np.float64)
    address = first.ctypes.data
    assert address % 64 == 0
    del first
    assert memory.empty(LARGE, np.int64).ctypes.data == address


@pytest.mark.parametrize(
    "keep", [lambda a: a, lambda a: a[1:][::2].T, lambda a: a.view(np.int64)[0], memoryview]
)
def test_memory_is_not_used_again_while_anything_can_see_it(keep):
    first = memory.empty(LARGE, np.float64)
    first[...] = 0
    kept = keep(first)
    del first
    memory.empty(LARGE, np.float64)[...] = 1
    assert not np.asarray(kept).any()


@pytest.mark.parametrize("count", [0, 7, 400_000])
def test_a_result_can_be_resized(count):
    ours, theirs = memory.empty(LARGE, np.float64), np.empty(LARGE)
    ours.flat = theirs.flat = np.arange(ours.size)
    ours.resize(count)
    theirs.resize(count)
    np.testing.assert_array_equal(ours, theirs)


def test_a_result_is_freed_while_an_error_is_on_its_way_up():
    with pytest.raises(ZeroDivisionError):
        _ = memory.empty(LARGE, np.float64), 1 / 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("size", [2**25 + 1, 2**26])
def test_few_blocks_are_kept(size):
    def mapped():
        return int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE

    memory.empty(LARGE, np.float64)
    before = mapped()
    results = [memory.empty((size,), np.uint8) for _ in range(40)]
    results.clear()
    assert mapped() - before < MOST_SPARE_BYTES + size


def test_too_much_is_a_memory_error():
    with pytest.raises(MemoryError):
        memory.empty((2**30, 2**28), np.float64)


def test_a_result_may_outlive_the_program_that_made_it():
    script = """
import atexit, sys
import numpy as np

@atexit.register
def last_words():
    memory.empty((10**6,), float)[...] = 2
    print(np.kept.max())

from loopfold.backends import memory
sys.kept, np.kept = memory.empty((10**6,), float), memory.empty((10**6,), float)
sys.pool, np.kept[...] = memory, 1
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1.0\n", "")
