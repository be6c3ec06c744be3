"""Python's integers in loop text are right or refused, and never wrap."""

import numpy as np
import pytest

import loopfold as lf

BACKENDS = ["numpy", "llvm"]


def program_of(body, dtype="f64", before="pass"):
    lines = [f"def f(C: Out[{dtype}[N]]):", f"    {before}", "    for i in range(N):"]
    return lf.parse("\n".join([*lines, *(f"        {line}" for line in body.split("; "))])).unwrap()


def in_python(body, size, dtype, before):
    names = {"N": size, "C": np.empty(size, {"f64": float, "i32": np.int32, "u8": np.uint8}[dtype])}
    exec(f"{before}\nfor i in range(N): {body}", names)
    return names["C"]


# The largest size at which each still fits, so that one more does not.
GROWING = [
    ("C[i] = i * i * i * i", "f64", "pass", 55_109),
    ("C[i] = i ** 5 % 7", "f64", "pass", 6209),
    ("C[i] = -(i ** 5) > 0", "f64", "pass", 6209),
    ("C[i] = 1 << i", "f64", "pass", 63),
    ("C[i] = i * 2 ** 55", "f64", "pass", 256),
    ("C[i] = N * N * N * N * N * N", "f64", "pass", 1448),
    ("C[i] = 0; C[i ** 7 % N] = 0", "f64", "pass", 512),
    ("p = p * (i + 1); C[i] = p", "f64", "p = 1", 20),
    ("p += p; C[i] = p", "f64", "p = 1", 62),
    ("c = a + b; a = b; b = c; C[i] = c", "f64", "a = 0; b = 1", 91),
    ("s += i ** 5; C[i] = s", "f64", "s = 0", 1952),
    ("s += 1; C[i] = s", "f64", "s = 2 ** 63 - 10", 9),
    ("s -= 2 ** 58; C[i] = s", "f64", "s = 0", 32),
    ("C[i] = i * i", "i32", "pass", 46_341),
    ("C[i] = i", "u8", "pass", 256),
    ("C[i] = abs(-(2 ** 63) + 3 - i)", "f64", "pass", 3),
    ("C[i] = (-(2 ** 63) + 3 - i) // -1", "f64", "pass", 3),
    ("C[i] = 1024 >> (3 - i)", "f64", "pass", 4),
    ("C[i] = (2 ** 53 - 4 + i) / 3", "f64", "pass", 5),
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("body", "dtype", "before", "largest"), GROWING)
def test_an_integer_is_right_while_it_fits_and_then_refused(body, dtype, before, largest, backend):
    program = program_of(body, dtype, before)
    assert lf.parse(str(program)).unwrap() == program
    kernel, expected = lf.build(program, backend).unwrap(), in_python(body, largest, dtype, before)
    kernel(result := np.empty_like(expected))
    np.testing.assert_array_equal(result, expected)
    with pytest.raises(lf.Refused, match="outgrows"):
        kernel(np.empty(largest + 1, expected.dtype))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_schedule_keeps_the_check_behind_its_guard(backend):
    program = program_of("C[i] = (1 << i) if i < 63 else 0")
    program = lf.seq(lf.split("i", 8), lf.parallel("i_o"), lf.vectorize("i_i"))(program).unwrap()
    result = lf.run(program, {"N": 100}, backend).unwrap()["C"]
    np.testing.assert_array_equal(result, [float(1 << i) * (i < 63) for i in range(100)])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cast_asks_for_wrapping_and_is_printed(backend):
    program = program_of("C[i] = i64(i) * i * i * i + u8(i)", "i64")
    assert "i64(" in str(program)
    i = np.arange(100_000)
    result = lf.run(lf.parse(str(program)).unwrap(), {"N": len(i)}, backend).unwrap()["C"]
    np.testing.assert_array_equal(result, i * i * i * i + i % 256)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loop_variable_read_from_memory_is_checked(backend):
    program = lf.parse("""
def f(start: i64, C: Out[f64]):
    for i in range(start, start + 1):
        C[()] = i * i
""").unwrap()
    assert lf.run(program, {"start": 3}, backend).unwrap()["C"] == 9
    assert "outgrows" in lf.run(program, {"start": 2**32}, backend).failure().reason


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("sign", ["<", "==", ">="])
def test_an_int_and_a_float_are_compared_by_their_values(sign, backend):
    pairs = [
        ("2 ** 53 - 2 + i", "2.0 ** 53"),
        ("-(2.0 ** 62)", "2 - i - 2 ** 62"),
        ("2 ** 63 - 5 + i", "2.0 ** 63"),
        ("2 ** 70 + 1", "2.0 ** 69 * i"),
        ("2 ** 60 + i", "inf * i"),
    ]
    body = "C[i] = " + " + ".join(f"{2**n} * ({a} {sign} {b})" for n, (a, b) in enumerate(pairs))
    result = lf.run(program_of(body), {"N": 5}, backend).unwrap()["C"]
    np.testing.assert_array_equal(result, in_python(body, 5, "f64", "inf = float('inf')"))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "bounds",
    ["0, 2 ** 63 - 1, 2 ** 61", "2 ** 62 + i, 5, -(2 ** 61)", "i * 2 ** 60, -(2 ** 62), 3"],
)
def test_a_loop_with_a_step_counts_its_trips_without_wrapping(bounds, backend):
    program = program_of(f"C[i] = 0; for j in range({bounds}): C[i] += 1")
    assert lf.parse(str(program)).unwrap() == program
    result = lf.run(program, {"N": 4}, backend).unwrap()["C"]
    assert result.tolist() == [len(eval(f"range({bounds})", {"i": i})) for i in range(4)]


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("C[i * 2 ** 32 * 2 ** 32 + i] = 1", "pass"),
        ("for j in range(2 - i * 2 ** 32 * i * 2 ** 32): C[i] = j", "pass"),
        ("T = empty(f64[(N - 1) * 2 ** 62 * 4 + 1]); T[0] = 1; C[i] = T[0]", "pass"),
        ("C[i] = 1", "assert (N - 1) * 2 ** 62 * 4 == 0"),
    ],
)
def test_a_position_that_would_wrap_into_range_is_refused(body, before):
    program = program_of(body, before=before)
    assert lf.run(program, {"N": 1}).unwrap()["C"] == 1
    assert "may outgrow i64" in lf.run(program, {"N": 2}).failure().reason


@pytest.mark.parametrize("unknown", ["i64(sqrt(i))", "sign(i)", "i64(C[i])", "i * i * i * i % 2"])
def test_a_position_is_not_refused_for_what_the_sizes_do_not_tell(unknown):
    program = program_of(f"C[i] = 0; for j in range({unknown} + 1): C[j * i * i * 0] += 1")
    assert lf.run(program, {"N": 1}).unwrap()["C"] == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_index_that_reads_a_local_does_not_wrap_into_range(backend):
    program = program_of("t = i * 2 ** 32; C[i] = 0.0; C[t * t] = 1.0")
    assert "outgrows" in lf.run(program, {"N": 2}, backend).failure().reason


def test_a_huge_size_is_refused_only_where_it_would_wrap():
    program = lf.parse("def f(A: Strided[u8[N], 0], C: Out[f64]): C[()] = N * N").unwrap()

    def run(size):
        return lf.run(program, {"A": np.broadcast_to(np.uint8(0), size)})

    assert run(2**31).unwrap()["C"] == 2**62
    assert "N * N may outgrow i64" in run(2**32).failure().reason


def test_ordinary_index_arithmetic_and_counters_need_no_check():
    text = """\
def f(A: f32[N * M * K], B: InOut[f32[N * M * K]], C: Out[f64[N, M]]):
    for i in parallel(N):
        for j in range(M):
            C[i, j] = f64(i * M + j)
            for k in range(K):
                B[(i * M + j) * K + k] = A[(i * M + j) * K + k]
"""
    assert str(lf.verify(lf.parse(text).unwrap()).unwrap()) == text
    counter = program_of("n += 1; C[i] = 0.0", before="n = 0")
    assert "checked" not in str(lf.vectorize("i")(counter).unwrap())


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize(("start", "step"), [("1", "n *= 2"), ("2**61", "n += 2**60")])
def test_an_int_that_a_while_lets_grow_does_not_wrap(start, step, backend):
    text = f"def f(C: Out[i64]):\n n = {start}\n while n > 0:\n  {step}\n C[()] = n"
    assert "outgrows" in str(lf.run(lf.parse(text).unwrap(), {}, backend).failure())


@pytest.mark.parametrize(("step", "is_checked"), [(1, False), (-1, False), (1000, True)])
def test_a_while_may_take_any_number_of_steps_so_only_those_of_one_go_unchecked(step, is_checked):
    text = f"def f(C: InOut[i64]):\n n = 0\n while n != C[()]:\n  n += {step}"
    assert ("checked" in str(lf.parse(text).unwrap())) == is_checked
