"""Exported kernels, linked by the system's own compilers."""

import ctypes
import os
import random
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import loopfold as lf
from loopfold.backends.llvm.targets import host

pytestmark = pytest.mark.skipif(
    not (shutil.which("gcc") and shutil.which("g++")), reason="needs gcc and g++"
)
EXAMPLES = Path(__file__).parents[3] / "examples"
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")
OK, BAD_SIZES, OVERLAP, INDEX_OUT_OF_RANGE, BAD_INTEGER, NO_MEMORY = range(6)
TOTAL = """
def total(A: f64[N], S: Out[f64]):
    S[()] = 0.0
    for i in parallel(N):
        S[()] += A[i] * A[i]
"""


def built(text, backend="llvm"):
    return lf.build(lf.parse(text).unwrap(), backend).unwrap()


def output_of(folder, source, compiler=("gcc", "-std=c99"), **environment):
    command = [*compiler, *STRICT, "-I", folder, source, "-x", "none", *folder.glob("*.o")]
    subprocess.run([*command, "-pthread", "-lm", "-o", folder / "main"], check=True)
    options = {"env": os.environ | environment, "timeout": 30, "text": True}
    return subprocess.check_output(folder / "main", **options)


def from_c(kernel, folder, **options):
    """The exported function, taking arrays, NumPy scalars and then sizes."""
    code, _ = kernel.export(folder, name="exported", **options)
    library = folder / "exported.so"
    link = ["gcc", "-shared", code, "-pthread", "-lm", "-o", library]
    subprocess.run([*link, *["-Wl,--no-undefined"] * (sys.platform == "linux")], check=True)

    def argument(x):
        if isinstance(x, np.ndarray):
            return ctypes.c_void_p(x.ctypes.data)
        return np.ctypeslib.as_ctypes_type(np.asarray(x).dtype)(np.asarray(x).item())

    return lambda *arguments: ctypes.CDLL(library).exported(*map(argument, arguments))


@pytest.mark.parametrize("compiler", [("gcc", "-std=c99"), ("g++", "-x", "c++")], ids=["C", "C++"])
def test_the_example_links_two_kernels_and_runs(compiler, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["from_c.py", str(tmp_path / "new")])
    runpy.run_path(str(EXAMPLES / "from_c.py"), run_name="__main__")
    printed = output_of(tmp_path / "new", EXAMPLES / "from_c.c", compiler)
    assert printed.startswith("picked 1.5 16.5 1572864.0\n13 is refused")


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_threads_start_as_asked_and_serve_the_child_of_a_fork(tmp_path):
    built(TOTAL).export(tmp_path)
    (tmp_path / "main.c").write_text("""
        #include <dirent.h>
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        #include "total.h"
        static double a[1000000];
        static void report(void) {
            double sum;
            int status = total(a, &sum, 1000000), threads = -2;
            DIR *tasks = opendir("/proc/self/task");
            while (readdir(tasks)) threads++;
            printf("%d %.0f %d\\n", status, sum, threads);
            fflush(stdout);
        }
        int main(void) {
            for (int i = 0; i < 1000000; i++) a[i] = 2;
            total_set_num_threads(1);
            report();
            total_set_num_threads(0);
            report();
            total_set_num_threads(5);
            if (!fork()) report();
            wait(NULL);
            return 0;
        }
    """)
    printed = output_of(tmp_path, tmp_path / "main.c", ["gcc"], OMP_NUM_THREADS="3")
    assert printed.splitlines() == ["0 4000000 1", "0 4000000 3", "0 4000000 5"]


def test_a_parallel_sum_has_the_bits_that_python_gets(tmp_path):
    kernel, a = built(TOTAL), np.random.default_rng(0).random(300_000)
    ours, theirs = np.zeros(()), np.zeros(())
    kernel(a, ours)
    assert from_c(kernel, tmp_path)(a, theirs, len(a)) == OK
    assert theirs == ours == pytest.approx(a @ a)


def test_numbers_go_by_value_and_strides_and_integers_by_position(tmp_path):
    text = """
def mix(A: Strided[f64[N], S], on: bool, a: i8, b: u16, c: f32, d: f64, C: Out[f64[N]], *, k: int):
    for i in range(N):
        C[i] = A[i] + a + b + c + d + k if on else 0.0
"""
    mix, a, c = from_c(built(text), tmp_path), np.arange(8.0)[::-2], np.ones(4)
    numbers = np.int8(-3), np.uint16(60000), np.float32(0.5), np.float64(0.25)
    assert mix(a, np.True_, *numbers, c, 4, -2, -100) == OK
    assert c.tolist() == (a + 59897.75).tolist()
    assert mix(a, np.False_, *numbers, c, 4, -2, 0) == OK and not c.any()


def test_each_fault_has_its_code(tmp_path):
    text = """
def risky(A: i64[N + 1], I: i64[N], C: Out[i64[N]], *, n: int):
    assert N % 2 == 0
    T = empty(i64[n, 1048576])
    for j in range(n):
        T[j, I[0] % 8] = j
    for i in range(N):
        C[i] = A[I[i]] ** A[i] + (1 << i) + (T[0, I[0] % 8] if n > 0 else 0)
"""
    risky = from_c(built(text), tmp_path)
    a, places, c = np.arange(71), np.full(70, 2), np.full(70, 7)
    for sizes in [(3, 0), (-2, 0), (2**41, 0), (2, -(2**41))]:
        assert risky(a, places, c, *sizes) == BAD_SIZES
    assert risky(a, places, a[4:], 4, 0) == risky(a, c[3:], c, 4, 0) == OVERLAP
    assert (c == 7).all() and (a == np.arange(71)).all()
    assert risky(a, places, a[5:], 4, 1) == OK and a[5:9].tolist() == [2, 4, 8, 16]
    assert risky(a, a, a, 0, 0) == OK
    assert risky(a, places + 3, c, 4, 0) == risky(a, -places, c, 4, 0) == INDEX_OUT_OF_RANGE
    assert risky(-a, places, c, 4, 0) == risky(a, places, c, 70, 0) == BAD_INTEGER
    assert risky(a, places, c, 4, 2**30) == NO_MEMORY


def test_strided_arrays_that_overlap_are_refused_and_those_that_interleave_are_not(tmp_path):
    text = """
def copy(A: Strided[i16[N, M], S, T], B: i64[K], C: Out[Strided[i16[N, M], U, V]]):
    for i in parallel(N):
        for j in vector(M):
            C[i, j] = A[i, j]
"""
    exported, memory = from_c(built(text), tmp_path), np.arange(400, dtype=np.int16)
    matrix, words, draw = memory.reshape(20, 20), memory.view(np.int64), random.Random(0).randint

    def copy(a, c, b=words[:0]):
        strides = [[stride // 2 for stride in x.strides] for x in (a, c)]
        return exported(a, b, c, *a.shape, *strides[0], len(b), *strides[1])

    for a, c in [
        (matrix[:, :10], matrix[::-1, :9:-1]),
        (matrix[:, ::2], matrix[:, 1::2]),
        (matrix[::2], matrix[1::2]),
        (matrix[:1, 1:], matrix[1:, :1].T),
        (np.broadcast_to(matrix[:1], (19, 20)), matrix[1:]),
        (matrix[:0], matrix[:0]),
    ]:
        assert copy(a, c) == OK and (a == c).all()
    assert copy(matrix[:, :4], matrix[:, 16:], words[5:9]) == OK
    assert copy(matrix[:, :4], matrix[:, 16:], words[5:10]) == OVERLAP

    def view(array, start, shape, strides):
        return as_strided(array[start:], shape, [stride * array.itemsize for stride in strides])

    outcomes = Counter()
    for _ in range(2000):
        shape, b = (draw(1, 4), draw(1, 4)), words[(start := draw(40, 60)) : start + draw(0, 2)]
        layouts = [(draw(180, 220), shape, (draw(-12, 12), draw(-3, 3))) for _ in "ac"]
        read, written = (view(np.arange(400), *layout).ravel().tolist() for layout in layouts)
        read += range(4 * start, 4 * (start + len(b)))
        status = copy(*(view(memory, *layout) for layout in layouts), b)
        assert status == OVERLAP or len(set(written) - set(read)) == len(written)
        outcomes[status] += 1
    assert min(outcomes[OK], outcomes[OVERLAP]) > 500


def test_sizes_at_which_unchecked_arithmetic_would_wrap_are_refused(tmp_path):
    text = """
def last(A: f32[N], C: Out[f32], *, a: int, b: int, c: int):
    for i in range(a - 1, a):
        C[()] = A[i * b * c] + i * b
"""
    last, a, c = from_c(built(text), tmp_path), np.float32([5]), np.zeros((), np.float32)
    assert last(a, c, 1, 2**25 + 1, 0, 2) == OK and c == 5
    assert last(a, c, 1, 2**22 + 1, 2**21, 2**21) == BAD_SIZES
    assert last(a, c, 1, 2**32 + 1, 2**32, 0) == BAD_SIZES


@pytest.mark.skipif(host().is_arm, reason="Arm always has fma")
@pytest.mark.parametrize("cpu", [None, "x86-64-v2"])
def test_elementary_functions_need_only_the_c_library(cpu, tmp_path):
    formulas = "sin(x) + arctan2(x, 2) + arcsinh(x) + erf(x) + x % 3 + abs(x) ** 0.3 + fma(x, 0, 1)"
    text = f"""
def every(A: f64[N], B: f32[N], C: Out[f64[N]], D: Out[f32[N]]):
    for i in vector(N):
        C[i] = {formulas.replace("x", "A[i]")}
        D[i] = {formulas.replace("x", "B[i]")}
"""
    kernel, a = built(text), np.array([0.5, -2, 1e12, 7, 1e5])
    given = a, a.astype(np.float32)
    results = [np.empty_like(x) for x in given]
    assert from_c(kernel, tmp_path, cpu=cpu)(*given, *results, 5) == OK
    expected = lf.run(kernel.program, dict(zip("AB", given, strict=True))).unwrap()
    np.testing.assert_allclose(results[0], expected["C"], rtol=1e-14)
    np.testing.assert_allclose(results[1], expected["D"], rtol=1e-6)
    assert f'"{cpu or host().cpu}"' in (tmp_path / "exported.h").read_text()


@pytest.mark.parametrize("compiler", [["gcc"], ["g++", "-x", "c++"]], ids=["C", "C++"])
def test_names_that_c_cannot_take_do_no_harm(compiler, tmp_path):
    functions = {"double": "double_", "größe": "gru00f6u00dfe", "free": "free_kernel"}
    functions |= {"kernel": "kernel", "worker": "worker"}
    for name in functions:
        built(f"""
def {name}(new: f32[int64_t], new_: f32, I: f32, EOF: f32, __x: f32, π: Out[f32[int64_t]]):
    for i in range(int64_t):
        π[i] = new[i] + new_ + I + EOF + __x
""").export(tmp_path)
    includes = ["<stdio.h>", "<stdlib.h>", "<complex.h>", *(f'"{name}.h"' for name in functions)]
    calls = " + ".join(f"{c}(&x, 1, 2, 3, 4, y + {n}, 1)" for n, c in enumerate(functions.values()))
    (tmp_path / "main.c").write_text(
        "".join(f"#include {each}\n" for each in includes)
        + f"int main(void) {{ float x = 5, y[5]; int status = {calls};\n"
        + 'printf("%g", y[0] + y[1] + y[2] + y[3] + y[4]); return status; }\n',
        encoding="utf-8",
    )
    assert output_of(tmp_path, tmp_path / "main.c", compiler) == "75"


def test_what_cannot_be_exported_is_refused_and_writes_nothing(tmp_path):
    sort = built('def sort(A: f32[N], C: Out[f32[N]]): call("sort", [A], [C])')
    with pytest.raises(lf.Refused, match="call to sort runs in NumPy"):
        sort.export(tmp_path)
    with pytest.raises(lf.Refused, match='not for "numpy"'):
        built(TOTAL, "numpy").export(tmp_path)
    with pytest.raises(lf.Refused, match="cannot be the name"):
        built(TOTAL).export(tmp_path, name="a/b")
    with pytest.raises(lf.Refused, match="there is no cpu 'z80'"):
        built(TOTAL).export(tmp_path, cpu="z80")
    assert not list(tmp_path.iterdir())
