import pickle
import subprocess
import sys

import numpy as np
import pytest

from loopfold.backends import memory

LARGE = (300, 500)


@pytest.mark.parametrize("shape", [(), (0, 5), (3, 4), LARGE])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_result_is_laid_out_like_numpys(shape, order):
    ours, theirs = memory.empty(shape, np.float32, order), np.empty(shape, np.float32, order)
    assert type(ours) is np.ndarray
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


def test_few_blocks_are_kept():
    results = [memory.empty(LARGE, np.float32) for _ in range(40)]
    results.clear()
    assert 0 < len(memory._spares) <= memory._MOST_SPARES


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
