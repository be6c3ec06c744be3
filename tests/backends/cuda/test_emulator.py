"""The emulator catches what would otherwise go unnoticed on one CPU thread."""

import numpy as np
import pytest

from tests.backends.cuda.emulation.emulator import DeviceFault, Emulated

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
            Emulated("\n".join(f"{head} k{n}(float* x, long long n) {{ {b} }}" for n, b in bodies))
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
