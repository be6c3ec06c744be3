import sys
from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Map
from loopfold.testing import assert_equivalent, random_arguments, random_program, run_as_python


def parsed(text):
    return lf.parse(text).unwrap()


def joined(text):
    """The program after the pass, which must give the text's values on both CPU backends."""
    before = parsed(text)
    after = lf.compute_at_reduction()(before).unwrap()
    for seed in range(3):
        arguments = random_arguments(before, Random(seed))
        expected = run_as_python(before, arguments)
        for backend in ("numpy", "llvm"):
            found = lf.run(after, arguments, backend).unwrap()
            for name, values in expected.items():
                np.testing.assert_array_equal(found[name], values)
    return after


def nests(program):
    """What each top-level loop writes."""
    loops = (s for s in program.body if isinstance(s, Map))
    return ["".join(sorted(tensor.name for tensor in lf.writes(loop))) for loop in loops]


def elementwise(*stores, size=32):
    outputs = ", ".join(f"{store[0]}: Out[i64[{size}]]" for store in stores)
    loops = "".join(f"    for i in range({size}):\n        {store}\n" for store in stores)
    return f"def f(x: i64[{size}], y: i64[{size}], z: i64[{size}], {outputs}):\n{loops}"


def test_two_row_reductions_share_a_pass():
    after = joined("""
    def f(A: i64[6, 32], S: Out[i64[6]], Q: Out[i64[6]]):
        for i in range(6):
            S[i] = 0
            for k in range(32):
                S[i] += A[i, k]
        for k in range(6):
            Q[k] = 0
            for i in range(32):
                Q[k] += A[k, i] * A[k, i]
    """)
    assert str(after).count("for ") == 2
    assert "Q[i] += A[i, k] * A[i, k]" in str(after)


@pytest.mark.parametrize(
    ("sharer", "expected"),
    [
        ("A", ["B", "AC", "D", "E"]),  # C cannot pass B, so A comes down to it.
        ("B", ["A", "B", "C", "D", "E"]),
        ("D", ["A", "B", "CD", "E"]),
        ("E", ["A", "B", "D", "CE"]),
    ],
)
def test_a_block_joins_only_neighbours_short_of_its_first_dependence(sharer, expected):
    """B feeds C and D feeds E. C loads x, as does one other."""
    values = {"A": "i", "B": "i + 1", "C": "B[i] + x[i]", "D": "i + 2", "E": "D[i]"}
    values[sharer] += " + x[i]"
    assert nests(joined(elementwise(*(f"{t}[i] = {v}" for t, v in values.items())))) == expected


def test_a_write_to_the_shared_input_is_not_crossed():
    text = """
    def f(A: InOut[i64[32]], S: Out[i64[1]], Q: Out[i64[1]]):
        S[0] = 0
        for k in range(32):
            S[0] += A[k]
        for w in range(32):
            A[31 - w] = w
        Q[0] = 0
        for m in range(32):
            Q[0] += A[m] * A[m]
    """
    assert joined(text) == parsed(text)


@pytest.mark.parametrize(
    "body",
    [
        """
        for i in range(32):
            p[i] = a[i]
            t[i] = x[i]
        for i in range(32):
            c[i] = p[i] + x[i]
        """,
        """
        for i in range(32):
            c[i] = x[i]
        for i in range(32):
            t[i] = x[i]
            p[i] = c[31 - i]
        """,
    ],
    ids=["it holds the producer", "it holds a consumer"],
)
def test_the_whole_host_counts_and_not_just_the_store_that_shares(body):
    outputs = ", ".join(f"{name}: Out[i64[32]]" for name in "ptc")
    text = f"def f(a: i64[32], x: i64[32], {outputs}):{body}"
    assert joined(text) == parsed(text)


def test_temporaries_and_initial_stores_travel_with_a_reduction():
    after = joined("""
    def f(A: i64[N, M], C: Out[i64[M]]):
        root = empty(i64[M])
        for j in range(M):
            root[j] = 0
        for i in range(N):
            for j in range(M):
                root[j] += A[i, j]
        half = empty(i64[M])
        for j in range(M):
            half[j] = root[j] // 2
        top = empty(i64[M])
        for j in range(M):
            top[j] = -9
        for i in range(N):
            for j in range(M):
                top[j] = maximum(top[j], A[i, j])
        for j in range(M):
            C[j] = half[j] + top[j]
    """)
    assert nests(after) == ["root", "top", "roottop", "half", "C"]


def test_an_initial_store_that_needs_the_first_result_holds_its_reduction_back():
    text = """
    def f(A: i64[N], S: Out[i64], Q: Out[i64]):
        S[()] = 0
        for i in range(N):
            S[()] += A[i]
        Q[()] = S[()]
        for i in range(N):
            Q[()] += A[i]
    """
    assert joined(text) == parsed(text)


def test_another_reductions_initial_store_is_not_crossed():
    text = """
    def f(A: i64[32], S: Out[i64], Q: Out[i64], C: Out[i64[32]]):
        S[()] = 0
        for i in range(32):
            S[()] += A[i]
        Q[()] = S[()] + 1
        for i in range(32):
            C[i] = A[i] + Q[()]
        for i in range(32):
            Q[()] += i
    """
    assert joined(text) == parsed(text)


def test_a_reduction_is_the_preferred_host_and_moves_only_to_another():
    after = joined("""
    def f(x: i64[32], y: i64[32], S: Out[i64], B: Out[i64[32]], C: Out[i64[32]]):
        for i in range(32):
            B[i] = y[i]
        for i in range(32):
            C[i] = x[i] + y[i]
        S[()] = 0
        for i in range(32):
            S[()] += x[i] + y[i]
    """)
    assert nests(after) == ["BCS"]
    assert str(after.body[0]) == "S[()] = 0"


@pytest.mark.parametrize(
    ("size", "second", "expected"),
    [
        (9, "x[i] + y[i]", ["BC"]),
        (8, "x[i] + y[i]", ["B", "C"]),
        (8, "x[i] * 2", ["BC"]),
        (1, "x[i] * 2", ["B", "C"]),
        (9, "x[8 - i]", ["B", "C"]),
        (9, "y[i]", ["B", "C"]),
    ],
)
def test_which_loads_count_as_shared(size, second, expected):
    assert nests(joined(elementwise("B[i] = x[i]", f"C[i] = {second}", size=size))) == expected


@pytest.mark.parametrize(
    ("loop", "guard", "count"),
    [
        ("range(N)", "j < 5", 1),
        ("range(N)", "j < 6", 2),
        ("range(1, N)", "j < 5", 2),
        ("parallel(N)", "j < 5", 2),
    ],
)
def test_control_flow_must_be_equal(loop, guard, count):
    after = joined(f"""
    def f(x: i64[N], B: InOut[i64[N]], C: InOut[i64[N]]):
        for i in range(N):
            if i < 5:
                B[i] = x[i]
        for j in {loop}:
            if {guard}:
                C[j] = x[j]
    """)
    assert str(after).count("for ") == str(after).count("if ") == count


def test_private_tensors_of_one_name_stay_apart():
    def nest(output, scale, guard):
        return f"""
        for i in range(N):
            T = empty(i64)
            T[()] = {scale} * y[i]
            if {guard}:
                {output}[i] = x[i] + T[()]"""

    head = "def f(x: i64[N], y: i64[N], B: InOut[i64[N]], C: InOut[i64[N]]):"
    after = joined(head + nest("B", 1, "T[()] > 0") + nest("C", -1, "T[()] > 0"))
    assert nests(after) == ["BC"]
    assert str(after).count("if ") == 2
    after = joined(head + nest("B", 1, "i > 0") + nest("C", -1, "i > 0"))
    assert nests(after) == ["BC"]


def test_inner_lists_are_joined_too():
    after = joined("""
    def f(A: i64[N, M], C: Out[i64[N]]):
        for i in range(N):
            S = empty(i64)
            S[()] = 0
            for k in range(M):
                S[()] += A[i, k]
            Q = empty(i64)
            Q[()] = 1
            for m in range(M):
                Q[()] *= A[i, m]
            C[i] = S[()] - Q[()]
    """)
    assert str(after).count("for ") == 2


def test_a_barrier_is_not_crossed():
    text = elementwise("B[i] = x[i]", "C[i] = x[i]")
    first, _, second = text.rpartition("    for ")
    assert nests(joined(f"{first}    barrier()\n    for {second}")) == ["B", "C"]


def crowded_program(random):
    """Nests over a few tensors, so that shared loads and hazards are both common."""
    lines = []
    for _ in range(random.randint(2, 7)):
        a, b = random.choice([("i", "k"), ("k", "i"), ("j", "m")])
        out, other = random.choices("PQRST", k=2)
        term = random.choice(
            [f"X[{a}, {b}]"] * 3 + [f"X[{a}, {b}] * {other}[{b}]", f"{other}[{b}]"]
        )
        rows, columns = f"for {a} in range(N):", f"  for {b} in range(N):"
        lines += random.choice(
            [
                [rows, f"  {out}[{a}] = 1", columns, f"    {out}[{a}] += {term}"],
                [rows, f"  {out}[{a}] = {other}[0]", rows, columns, f"    {out}[{a}] += {term}"],
                [rows, columns, f"    if {b} < {a}:", f"      {out}[{b}] += {term}"],
                [
                    rows,
                    "  t = empty(i64)",
                    "  t[()] = 0",
                    columns,
                    f"    t[()] += {term}",
                    f"  {out}[{a}] = t[()]",
                ],
                [rows, columns, f"    {random.choice('XYY')}[{a}, {b}] = {term} + 1"],
                [rows, f"  {out}[{a}] = {other}[{a}] + 2"],
                [f"{out}[0] = {other}[0] + 3"],
            ]
        )
    vectors = ", ".join(f"{name}: InOut[i64[N]]" for name in "PQRST")
    head = f"def f(X: InOut[i64[N, N]], Y: InOut[i64[N, N]], {vectors}):"
    return parsed("\n  ".join([head, "assert N >= 1", *lines]))


@pytest.mark.parametrize(("make", "least"), [(crowded_program, 15), (random_program, 0)])
def test_random_programs_keep_their_values_and_settle_in_one_go(make, least):
    changed = 0
    for seed in range(60 if least else 25):
        before = make(Random(seed))
        after = lf.compute_at_reduction()(before).unwrap()
        if after != before:
            changed += 1
            assert_equivalent(before, after, examples=3, max_size=4)
            assert lf.compute_at_reduction()(after).unwrap() == after
    assert changed >= least


def many_reductions(count, inputs, prefix):
    head = f"def f(A: i64[{inputs}, N]):\n"
    return parsed(
        head
        + "".join(
            f" {prefix}{n} = empty(i64)\n {prefix}{n}[()] = 0\n for i in range(N):\n"
            f"  {prefix}{n}[()] += A[{n % inputs}, i]\n"
            for n in range(count)
        )
    )


@pytest.mark.parametrize("inputs", [1, 10, 1000])
def test_the_work_grows_with_the_program_and_no_faster(inputs):
    def calls(count):
        program, made = many_reductions(count, inputs, f"t{count}_"), []
        lf.verify(program)
        sys.setprofile(lambda *_: made.append(None))
        try:
            after = lf.compute_at_reduction()(program).unwrap()
        finally:
            sys.setprofile(None)
        assert len(nests(after)) == min(count, inputs)
        return len(made)

    assert calls(200) < 15 * calls(20)
