"""Running kernels between guard pages, and comparing them with the text run as plain Python."""

import ctypes
import mmap
from dataclasses import replace

import numpy as np

import loopfold as lf
from loopfold.adt import Map, Program
from loopfold.backends.binder import Binder
from loopfold.backends.llvm import compile_program
from loopfold.backends.llvm.targets import Target, host
from loopfold.testing import run_as_python
from loopfold.translators.analyses.sites import site_at, splice, top_level, walk
from loopfold.translators.analyses.verify import verify

AVX512 = Target(
    "x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f,+avx512bw,+avx512dq,+avx512vl,+fma"
)
AVX2 = Target("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma,+f16c")
SSE2 = Target("x86_64-unknown-linux-gnu", "x86-64", "+sse2")
NEON = Target("aarch64-unknown-linux-gnu", "generic", "+neon")
APPLE = Target("arm64-apple-darwin23", "apple-m1", "+neon")
# The host, and the lesser processors whose code it can run.
RUNNABLE = [host()] + [
    replace(target, triple=host().triple)
    for target in (AVX2, SSE2)
    if set(target.features.split(",")) <= set(host().features.split(","))
]

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def parsed(program):
    return verify(program if isinstance(program, Program) else lf.parse(program).unwrap()).unwrap()


def fenced(array, at_start=False):
    """A copy that ends, or starts, right at a page which may not be touched."""
    page = mmap.PAGESIZE
    inner = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for guard in (0, inner + page):
        assert _libc.mprotect(memory.ctypes.data + guard, page, 0) == 0
    first = page if at_start else page + inner - array.nbytes
    copy = memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def assert_same(actual, expected, note=""):
    """Equal bit for bit, but for which NaN a NaN is."""
    np.testing.assert_array_equal(actual, expected, strict=True, err_msg=str(note))
    for part in (np.real, np.imag) if actual.dtype.kind == "c" else ():
        assert_same(part(actual), part(expected), note)
    if actual.dtype.kind == "f":
        signs = [np.signbit(x) & ~np.isnan(x) for x in (actual, expected)]
        np.testing.assert_array_equal(*signs, err_msg=f"signs of zero differ: {note}")


def check(program, *argument_sets, target=None):
    """Compile once, and for each set of arguments compare with the oracle."""
    program = parsed(program)
    kernel = compile_program(program, target)
    for number, arguments in enumerate(argument_sets):
        with np.errstate(all="ignore"):
            expected = run_as_python(program, arguments)
        arrays = {}
        for param in program.params:
            name, tensor = param.tensor.name, param.tensor
            given = np.zeros_like(expected[name]) if param.mode == "out" else arguments[name]
            if tensor.strides or not isinstance(given, np.ndarray):
                arrays[name] = given
            else:
                arrays[name] = fenced(given, at_start=number % 3 == 2)
        kernel.unchecked(*Binder(program)(tuple(arrays.values()), {}))
        for name, values in expected.items():
            np.testing.assert_array_equal(
                arrays[name], values, strict=True, err_msg=f"{name} of\n{program}"
            )
    return kernel


def with_random_kinds(program, random):
    """Give loops other kinds at random, wherever the program still verifies."""
    paths = [site.path for site in walk(*top_level(program)) if isinstance(site.statement, Map)]
    for path in paths:
        loop = site_at(program, path).statement
        kind = random.choice(
            ["vector", "vector", "vector", "parallel", "parallel", "unrolled", "serial"]
        )
        changed = splice(program, path, [Map(loop.var, loop.start, loop.stop, kind, loop.body)])
        program = verify(changed).value_or(program)
    return program
