import copy
import multiprocessing
import pickle

import numpy as np
import pytest

import loopfold as lf
from loopfold.backends.running import BACKENDS

GATHER = lf.parse("""
def gather(A: f32[N], I: i64[M], C: Out[f32[M]]):
    for i in range(M):
        C[i] = A[I[i]] * 2.0
""").unwrap()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_kernel_comes_back_with_its_backend_and_its_history(backend):
    kernel = lf.build(lf.split("i", 4)(GATHER).unwrap(), backend).unwrap()
    for twin in (pickle.loads(pickle.dumps(kernel)), copy.deepcopy(kernel)):
        assert (twin.backend, twin.on_device) == (backend, kernel.on_device)
        assert (twin.program, twin.source) == (kernel.program, kernel.source)
        assert twin.program.history == kernel.program.history != ()


def test_a_process_builds_a_kernel_once_however_often_it_arrives():
    sent = pickle.dumps(lf.build(GATHER, "llvm").unwrap())
    assert pickle.loads(sent) is pickle.loads(sent)


def test_a_spawned_process_runs_it():
    a, c = np.arange(3, dtype=np.float32), np.empty(2, np.float32)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for backend in ("numpy", "llvm"):
            kernel = lf.build(GATHER, backend).unwrap()
            names = {"kernel": kernel, "a": a, "places": np.array([2, 1]), "c": c}
            assert pool.apply(eval, ("kernel(a, places, c) or c", names)).tolist() == [4, 2]
            with pytest.raises(IndexError, match="A"):
                pool.apply(kernel, (a, np.array([0, 3]), c))


def test_a_kernel_that_no_backend_built_does_not_pickle():
    with pytest.raises(TypeError, match="no backend built it"):
        pickle.dumps(lf.Kernel(GATHER, "", print))
