"""The emulator catches what would otherwise go unnoticed on one CPU thread."""

import numpy as np
import pytest

from loopfold.backends.cuda.nvrtc import compile_source
from loopfold.testing import run_as_python, run_in_emulator
from loopfold.testing.emulator.modules import DeviceFault, Module
from tests.backends.cuda.harness import parsed, whole

SHARED = "__shared__ float s[64]; const int t = threadIdx.x;"
SOUND = f"""{SHARED} s[t] = t; __syncthreads();
    x[64 * blockIdx.x + t] = __shfl_xor_sync(~0u, s[63 - t], 1, 32);"""
FAULTY = [
    (f"{SHARED} s[t] = t; if (t) s[t] += s[t - 1];", "a race on shared memory"),
    (
        f"{SHARED} s[t] = t; __syncthreads(); float y = s[63 - t]; s[t] = y;",
        "a race on shared memory",
    ),
    (f"{SHARED} s[t] = t; __syncwarp(~0u); if (t == 40) s[t] = s[0];", "a race on shared memory"),
    (
        f"{SHARED} if (!blockIdx.x) s[t] = t; __syncthreads(); float y = s[t];",
        "before it is written",
    ),
    ("if (!threadIdx.x) x[0] = 1;", "a race on device memory"),
    ("if (threadIdx.x < 32) __syncthreads();", "same barrier"),
    ("if (threadIdx.x < 32) { __syncthreads(); } else { __syncthreads(); }", "same barrier"),
    ("if (threadIdx.x % 2) __shfl_xor_sync(~0u, 1.0f, 2, 32);", "inactive lane"),
    ("if (threadIdx.x < 16) __shfl_xor_sync(0xffff, 1.0f, 16, 32);", "inactive lane"),
    ("float y = x[128 + blockIdx.x];", "outside every array"),
    ("struct alignas(16) P { float v[4]; }; P y = *(P*)(x + 1);", "misaligned"),
]


@pytest.fixture
def launch(emulated, built=[]):  # noqa: B006
    if not built:
        bodies = enumerate([SOUND, *(body for body, _ in FAULTY)])
        head = 'extern "C" __global__ void __launch_bounds__(64)'
        built.append(
            Module("\n".join(f"{head} k{n}(float* x, long long n) {{ {b} }}" for n, b in bodies))
        )

    def run(number, grid=(2, 1, 1), block=(64, 1, 1), dtype=np.float32, size=np.int64):
        x = emulated.zeros(128, dtype).memory
        built[0].launch(f"k{number}", grid, block, (x, size(0)))
        return x

    return run


def test_barriers_and_shuffles_move_values(launch):
    assert launch(0).tolist() == [63 - (t ^ 1) for t in range(64)] * 2


@pytest.mark.parametrize("number", range(len(FAULTY)))
def test_a_faulty_kernel_is_caught(launch, number):
    with pytest.raises(DeviceFault, match=FAULTY[number][1]):
        launch(number + 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": (0, 1, 1)}, "limits"),
        ({"grid": (1, 65536, 1)}, "limits"),
        ({"block": (1, 1, 65)}, "limits"),
        ({"block": (64, 2, 1)}, "too many threads"),
        ({"dtype": np.float64}, "argument 0"),
        ({"size": np.int32}, "argument 1"),
        ({"size": int}, "argument 1"),
    ],
)
def test_a_faulty_launch_is_caught(launch, change, message):
    with pytest.raises(DeviceFault, match=message):
        launch(0, **change)


def counted(body, dtype="f32"):
    """The counts for one warp, and arrays of 32 by 32."""
    lines = "\n        ".join(body)
    program = parsed(f"""
def f(A: {dtype}[32, 32], C: InOut[{dtype}[32, 32]]):
    for b in blockIdx.x(1):
        {lines}
""")
    a = whole(32, 32, dtype=program.params[0].tensor.dtype.numpy)
    run = run_in_emulator(program, {"A": a, "C": a}).unwrap()
    np.testing.assert_array_equal(run.outputs["C"], run_as_python(program, {"A": a, "C": a})["C"])
    return run


@pytest.mark.parametrize(
    ("element", "sectors", "uncoalesced"),
    [
        ("A[0, t]", 4, {}),
        ("A[0, 0]", 1, {}),
        ("A[(t + 1) // 32, (t + 1) % 32]", 5, {}),
        ("A[t // 16, t % 16 * 2]", 8, {"A": 1}),
        ("A[t, 0]", 32, {"A": 1}),
    ],
)
def test_a_warp_moves_whole_sectors(emulated, element, sectors, uncoalesced):
    run = counted(["for t in threadIdx.x(32):", f"    C[0, t] = {element}"])
    assert (run.launches, run.waits, run.bytes_moved) == (1, 0, 32 * (sectors + 4))
    assert run.uncoalesced == uncoalesced


def test_lanes_that_skip_a_trip_stay_in_step(emulated):
    loops = ["for t in threadIdx.x(32):", "    for k in range(32):", "        if k >= t:"]
    assert not counted([*loops, "            C[k, t] = A[k, t]"]).uncoalesced


@pytest.mark.parametrize(
    ("dtype", "step", "conflicts"), [("f32", 1, 0), ("f32", 3, 0), ("f32", 32, 31), ("f64", 2, 2)]
)
def test_lanes_take_turns_at_a_bank(emulated, dtype, step, conflicts):
    fill = [
        "for t in threadIdx.x(32):",
        "    for k in range(32):",
        "        S[32 * k + t] = A[k, t]",
    ]
    use = ["for t in threadIdx.x(32):", f"    C[0, t] = S[{step} * (31 - t)]"]
    assert counted([f"S = empty({dtype}[1024])", *fill, *use], dtype).bank_conflicts == conflicts


def test_without_a_compiler_it_says_what_it_needs(monkeypatch):
    monkeypatch.setenv("PATH", "")
    program = parsed("\ndef f(C: Out[f32]):\n    C[()] = 1.0")
    assert "needs Linux and g++" in str(run_in_emulator(program, {}).failure())


def test_nvrtc_tells_of_registers_and_spills(emulated):
    values = range(80)
    source = f"""extern "C" __global__ void __launch_bounds__(1024) k(volatile float* x) {{
        {" ".join(f"float v{n} = x[{n}];" for n in values)}
        {" ".join(f"x[{n}] = v{n};" for n in reversed(values))} }}"""
    registers, spilled = compile_source(source, "sm_90").resources["k"]
    assert registers <= 64 and spilled >= 4 * (80 - 64)
