"""Arguments, limits, faults, and what is said where there is no GPU."""

import shlex
import subprocess
import sys
import tomllib

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Load, OpCall, Param, Program, Refused, Store, Tensor
from loopfold.backends.cuda.nvrtc import compile_source
from loopfold.backends.devices import FOR_CUDA_12, FOR_CUDA_13
from tests.backends.cuda.emulation import stand_in
from tests.backends.cuda.harness import assert_matches, parsed, run_on, whole

SCALE = parsed("""
    def scale(A: f32[N], by: f32, C: Out[f32[N]]):
        for i in range(N):
            C[i] = A[i] * by
""")


def built(program, backend="cuda"):
    return lf.build(lf.auto_schedule(backend)(program).unwrap(), backend).unwrap()


def test_building_imports_neither_cupy_nor_nvrtc():
    script = f"""
import sys, loopfold as lf
program = lf.auto_schedule("cuda")(lf.parse({str(SCALE)!r}).unwrap()).unwrap()
source = lf.build(program, "cuda").unwrap().source
lf.build(program, "cupy").unwrap()
assert "__global__" in source and "#include" not in source
assert not {{"cupy", "cuda"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
@pytest.mark.parametrize("missing", ["CuPy", "an NVIDIA device"])
def test_without_a_gpu_the_message_says_what_to_install(monkeypatch, backend, missing):
    monkeypatch.setitem(sys.modules, "cupy", None if missing == "CuPy" else stand_in.cupy)
    monkeypatch.setattr(stand_in.current, "available", False)
    x, message = whole(4), rf'needs {missing}.*pip install "cupy-cuda13x'
    with pytest.raises(Refused, match=message):
        built(SCALE, backend)(x, 2.0, x.copy())
    with pytest.raises(Refused, match=message):
        lf.jit(lambda x: x + 1, backend=backend)(x)
    assert missing in str(lf.run(SCALE, {"A": x, "by": 2.0}, backend).failure())


@pytest.mark.parametrize(("extra", "command"), [("cuda12", FOR_CUDA_12), ("cuda13", FOR_CUDA_13)])
def test_the_command_in_the_message_installs_what_the_extra_does(pytestconfig, extra, command):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    assert shlex.split(command) == ["pip", "install", *project["optional-dependencies"][extra]]


@pytest.mark.parametrize("architecture", ["sm_35", "sm_990"])
def test_a_gpu_that_nvrtc_does_not_know_is_named(emulated, architecture):
    with pytest.raises(Refused, match=f"the GPU is {architecture}, but .* sm_80"):
        compile_source("", architecture)


def test_an_array_in_the_wrong_place_is_named(gpu):
    x, y = whole(4), gpu.asarray(whole(4))
    with pytest.raises(Refused, match=r"C is a NumPy array.*cupy\.asarray\(C\)"):
        built(SCALE)(y, 2.0, x)
    with pytest.raises(Refused, match=r"A is a CuPy array.*cupy\.asnumpy\(A\)"):
        built(SCALE, "numpy")(y, 2.0, x)
    with pytest.raises(Refused, match="A must be a CuPy array"):
        built(SCALE)([1.0], 2.0, y)


def test_an_array_on_another_device_is_named(emulated, monkeypatch):
    x, y = emulated.asarray(whole(4)), emulated.asarray(whole(4))
    monkeypatch.setattr(stand_in.current, "device", 1)
    with pytest.raises(Refused, match="A is on device 0, but the current device is 1"):
        built(SCALE)(x, 2.0, y)


def test_overlap_is_refused_but_interleaving_is_not(gpu):
    x = gpu.asarray(np.arange(8, dtype=np.float32))
    with pytest.raises(Refused, match="C is written, but shares memory with A"):
        built(SCALE)(x[:5], 2.0, x[3:])
    program = parsed("""
        def f(A: Strided[f32[N], s], C: Out[Strided[f32[N], 2]]):
            for i in range(N):
                C[i] = A[i]
    """)
    built(program)(x[::-2], x[::2])
    assert x.get().tolist() == [7, 1, 5, 3, 3, 5, 1, 7]


@pytest.mark.parametrize("start", [0, 1, 2])
def test_a_view_may_start_anywhere_and_a_number_may_be_anywhere(gpu, start):
    x, kernel = whole(1031), built(SCALE)
    for by in (2.0, np.float32(2), np.array(2, np.float32), gpu.asarray(np.float32(2))):
        out = gpu.zeros(1031, np.float32)
        kernel(gpu.asarray(x)[start:], by, out[: 1031 - start])
        np.testing.assert_array_equal(out.get(), [*(2 * x[start:]), *[0] * start])


def test_a_call_neither_waits_nor_copies_and_empty_arrays_launch_nothing(emulated):
    kernel = built(SCALE)
    for size, expected in ((100, {"launches": 1}), (0, {})):
        arrays = [emulated.zeros(shape, np.float32) for shape in (size, (), size)]
        stand_in.events.clear()
        kernel(*arrays)
        assert stand_in.events == expected


def test_loops_longer_than_cudas_limits_are_strided(gpu):
    program = parsed("""
        def f(C: Out[i64[70000]], D: Out[i64[1030, 70]]):
            for i in blockIdx.y(70000):
                C[i] = i
            for a in threadIdx.x(1030):
                for b in threadIdx.z(70):
                    D[a, b] = 70 * a + b
    """)
    for result in run_on(gpu, program, {}).values():
        np.testing.assert_array_equal(result.ravel(), np.arange(result.size))


def test_blocks_that_stride_reuse_their_scratch(gpu):
    program = parsed("""
        def f(A: f32[N, M], C: Out[f32[N, M]], S: InOut[f32]):
            for i in blockIdx.x(N):
                T = empty(f32[M])
                for j in threadIdx.x(minimum(M, 3)):
                    T[j] = A[i, j]
                for j in threadIdx.x(minimum(M, 3)):
                    C[i, j] = T[M - 1 - j]
            for i in blockIdx.x(N):
                S[()] += A[i, 0]
    """)
    assert_matches(gpu, program, {"A": whole(2500, 3), "S": whole()})


def test_temporaries_beyond_48_kib_leave_shared_memory(gpu):
    program = parsed("""
        def f(A: f32[8000], C: Out[f32[8000]]):
            for b in blockIdx.x(1):
                T = empty(f32[8000])
                U = empty(f32[8000])
                for j in threadIdx.x(8000):
                    T[j] = A[j]
                for j in threadIdx.x(8000):
                    U[j] = T[7999 - j]
                for j in threadIdx.x(8000):
                    C[j] = U[(j + 1) % 8000]
    """)
    source = lf.build(program, "cuda").unwrap().source
    assert "T_shared" in source and "U_heap" in source
    assert_matches(gpu, program, {"A": whole(8000)})


def test_too_many_arguments_are_refused():
    inputs, out = [Tensor(f"a{n}", "f32", (1,)) for n in range(512)], Tensor("out", "f32", (1,))
    stores = [Store(out, (0,), OpCall("add", (Load(out, (0,)), Load(t, (0,))))) for t in inputs]
    program = Program("wide", (*map(Param, inputs), Param(out, "inout")), stores)
    assert "513 arguments" in str(lf.build(program, "cuda").failure())


def test_indices_pass_2_to_the_31(gpu):
    program = parsed("""
        def f(A: InOut[u8[N, 1073741824]], C: Out[i64[N]]):
            for i in threadIdx.x(N):
                A[i, 5] += u8(i + 1)
                C[i] = i * 1073741824 + 2147483647 + 1
    """)
    a, c = gpu.zeros((3, 2**30), np.uint8), gpu.zeros(3, np.int64)
    lf.build(program, "cuda").unwrap()(a, c)
    assert a[:, 5].get().tolist() == [1, 2, 3]
    assert c.get().tolist() == [2**31, 3 * 2**30, 2**32]


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
def test_an_index_out_of_range_is_an_error_and_touches_nothing(gpu, backend):
    program = parsed("""
        def gather(A: f32[M], I: i64[N], C: Out[f32[N]]):
            for i in range(N):
                C[i] = A[I[i]]
    """)
    kernel, a, c = built(program, backend), gpu.asarray(whole(5)), gpu.zeros(300, np.float32)
    indices = np.arange(300) % 5
    kernel(a, gpu.asarray(indices), c)
    np.testing.assert_array_equal(c.get(), whole(5)[indices])
    for indices[290] in (5, -1):
        with pytest.raises(IndexError, match="lies outside A"):
            kernel(a, gpu.asarray(indices), c)


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
def test_a_histogram_of_a_type_that_has_no_atomics(gpu, backend):
    program = parsed("""
        def f(I: i64[N], H: InOut[i8[7]]):
            for i in range(N):
                H[I[i]] += i8(i)
    """)
    assert_matches(gpu, program, {"I": np.arange(100) ** 2 % 7, "H": whole(7, dtype="i1")}, backend)


def test_a_library_call_cannot_write_to_an_input(gpu):
    program = parsed("""
        def f(A: f32[2, 2], B: f32[2, 2], C: Out[f32[2, 2]]):
            call("dot", [A, A, B], [C])
    """)
    a, b, c = (gpu.asarray(whole(2, 2, seed=seed)) for seed in range(3))
    lf.build(program, "cuda").unwrap()(a, b, c)
    np.testing.assert_array_equal(b.get(), whole(2, 2, seed=1))


def test_names_that_cpp_has_taken_stay_names(gpu):
    program = parsed("""
        def main(
            int: f32[NULL], expf: f32, é: f32[NULL], è: f32[NULL],
            __x: Out[f32[NULL]], lf: Out[f32],
        ):
            lf[()] = 0.0
            for gridDim in threadIdx.x(NULL):
                exchange = int[gridDim] * expf + exp(é[gridDim] * 0.0)
                __x[gridDim] = exchange - è[gridDim]
                lf[()] += exchange
    """)
    arrays = {name: whole(9, seed=seed) for seed, name in enumerate(["int", "é", "è"])}
    assert_matches(gpu, program, {**arrays, "expf": np.float32(2)})


def test_a_deep_expression(gpu):
    a, c = Tensor("a", "i32", (1,)), Tensor("c", "i32", (1,))
    value, expected = Load(a, (0,)), 3
    for _ in range(200):
        value = OpCall("add", (OpCall("multiply", (value, value)), Load(a, (0,))))
        expected = (expected * expected + 3 + 2**31) % 2**32 - 2**31
    program = Program("deep", (Param(a), Param(c, "out")), [Store(c, (0,), value)])
    assert run_on(gpu, program, {"a": np.int32([3])})["c"].tolist() == [expected]
