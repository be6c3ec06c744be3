"""Lowered programs are programs: they print, verify, and mean what they meant."""

from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Alloc, Map
from loopfold.adt.nesting import statements_in
from loopfold.testing import random_arguments, random_program, run_as_python
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.verify import verify
from loopfold.translators.lowering.checks import NO_FAULT, insert_checks
from loopfold.translators.lowering.cpu import Machine, lower_for_cpu
from loopfold.translators.lowering.vectors import Registers
from tests.backends.llvm.harness import parsed, with_random_kinds
from tests.backends.llvm.nests import NESTS, arguments_of_size

MACHINE = Machine(Registers(16, 32), has_fma=True, has_half=True, chunks=3)


def assert_lowering_keeps_meaning(program, *argument_sets):
    lowered = lower_for_cpu(program, MACHINE).program
    assert verify(lowered).unwrap() == lf.parse(str(lowered)).unwrap()
    loops = [s for s in statements_in(lowered.body) if isinstance(s, Map)]
    assert all(
        trip_count(loop) is not None for loop in loops if loop.kind in ("vector", "unrolled")
    )
    for arguments in argument_sets:
        with np.errstate(all="ignore"):
            expected = run_as_python(program, arguments)
        actual = lf.run(lowered, arguments, "numpy").unwrap()
        for name, values in expected.items():
            np.testing.assert_array_equal(actual[name], values, err_msg=f"{name} of\n{lowered}")


@pytest.mark.parametrize("name", NESTS)
def test_scheduled_nests(name):
    text = NESTS[name]
    assert_lowering_keeps_meaning(parsed(text), *(arguments_of_size(text, n) for n in (0, 37)))


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_programs(seed):
    random = Random(seed)
    program = with_random_kinds(random_program(random, max_stages=2), random)
    assert_lowering_keeps_meaning(program, random_arguments(program, random))


def test_proved_accesses_get_no_checks():
    program = parsed(NESTS["neighbours"])
    assert insert_checks(program) == (program, ())


def test_the_first_failed_check_is_reported():
    checked, faults = insert_checks(
        parsed("def f(A: i64[2], B: i64[3], i: i64, y: Out[i64]):\n    y[()] = B[A[i]]")
    )
    assert [fault.message.split(" lies")[0] for fault in faults] == ["A[i[()]]", "B[A[i[()]]]"]
    arrays = {"A": np.array([1, 3]), "B": np.arange(3)}
    reports = [run_as_python(checked, arrays | {"i": np.int64(i)})["fault"] for i in range(3)]
    assert reports == [NO_FAULT.value, 1, 0]


def test_a_tile_guard_becomes_a_bound():
    assert "if 40 * o + i < N" not in str(lower_for_cpu(parsed(NESTS["tiles"]), MACHINE).program)


def test_the_stack_has_a_budget():
    allocs = "".join(f"    T{n} = empty(f32[4096])\n    T{n}[0] = 0\n" for n in range(6))
    lowered = lower_for_cpu(
        parsed(f"def f(X: f32[N]):\n{allocs}    V = empty(f32[N + 1])\n    V[0] = 0"), MACHINE
    )
    scopes = [s.scope for s in lowered.program.body if isinstance(s, Alloc)]
    assert scopes == ["stack"] * 4 + ["heap"] * 3


def test_a_small_temporary_of_changing_size_goes_on_the_stack_and_a_named_value_is_no_loop():
    program = parsed("""
def f(K: i64[N], C: Out[i64[N]]):
    for i in range(N):
        for n in range(minimum(K[i], 50), minimum(K[i], 50) + 1):
            T = empty(i64[n])
            for j in range(n): T[j] = j * i
            C[i] = T[n - 1] if n > 0 else i64(-1)
""")
    text = str(lower_for_cpu(program, MACHINE).program)
    assert 'empty(i64[50], "stack")' in text and "for n in unrolled(" in text
    assert_lowering_keeps_meaning(program, {"K": np.array([3, -2, 0, 70, 50])})


@pytest.mark.parametrize(
    ("position", "is_checked"),
    [("U[i]", False), ("K[i] & 255", False), ("i8(U[i])", True), ("K[i] & 511", True)],
)
def test_an_index_that_its_type_or_a_mask_keeps_in_range_gets_no_check(position, is_checked):
    signature = "def f(T: f32[256], U: u8[N], K: i64[N], C: Out[f32[N]]):"
    program = parsed(f"{signature}\n    for i in range(N): C[i] = T[{position}]")
    assert bool(insert_checks(program).faults) == is_checked
