import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, nest, parsed, refusal_of, rewritten


def program(*lines, shape="8"):
    head = "def f(A: InOut[i64[8]], X: i64[8, 8], C: InOut[i64[8]], D: InOut[i64[8, 8]]):"
    declared = [f"B = empty(i64[{shape}])"] if "B" in "".join(lines) else []
    return "\n    ".join([head, *declared, *lines])


def last_line(result):
    return str(result).splitlines()[-1].strip()


EACH_I, EACH_J = "for i in range(8):", "for j in range(8):"


@pytest.mark.parametrize(
    ("shape", "stored", "loaded", "expected"),
    [
        ("8", "B[i] = A[i] + i", "B[7 - j]", "A[7 - j] + (7 - j)"),
        ("9", "B[i + 1] = A[i]", "B[j + 1]", "A[j]"),
        ("8", "B[7 - i] = A[i]", "B[j // 2]", "A[7 - j // 2]"),
        ("1, 8", "B[0, i] = A[i]", "B[0, j]", "A[j]"),
        ("8, 8", "B[i, i] = A[i]", "B[j, j]", "A[j]"),
        ("16", "B[2 * i] = A[i]", "B[2 * j]", "A[j]"),
        ("8", "B[i] = A[i]", "B[B[j] % 8]", "A[A[j] % 8]"),
        ("8", "B[i] = A[i]", "B[j - 1] if j > 0 else B[0]", "A[j - 1] if j > 0 else A[0]"),
        ("1", "B[0] = A[i]", "B[0]", "A[7]"),
    ],
)
def test_indices(shape, stored, loaded, expected):
    text = program(f"{EACH_I} {stored}", f"{EACH_J} C[j] = {loaded}", shape=shape)
    after = rewritten(text, lf.compute_inline("B"))
    assert last_line(after) == f"C[j] = {expected}"
    assert counts(after) == {"loops": 1, "ifs": 0, "stores": 1, "temporaries": 0, "nests": 1}


def test_permuted_indices_under_the_same_names():
    text = program(
        *(EACH_I, f"    {EACH_J} B[i, j] = X[i, j] + 1"),
        *(EACH_I, f"    {EACH_J} D[i, j] = 2 * B[j, i]"),
        shape="8, 8",
    )
    assert last_line(rewritten(text, lf.compute_inline("B"))) == "D[i, j] = 2 * (X[j, i] + 1)"


def test_a_producer_that_was_split_or_fused():
    text = program(f"{EACH_I} B[i] = A[i]", f"{EACH_J} C[j] = B[j]")
    assert last_line(rewritten(text, lf.split("i", 3), lf.compute_inline("B"))) == "C[j] = A[j]"
    text = program(
        *(EACH_I, "    for k in range(8): B[i, k] = X[i, k]"),
        f"{EACH_J} C[j] = B[j, 7 - j]",
        shape="8, 8",
    )
    assert counts(rewritten(text, lf.fuse("i", "k"), lf.compute_inline("B")))["stores"] == 1


def test_a_loop_that_the_index_ignores_gives_its_last_value():
    text = program(EACH_I, "    for k in range(8): B[i] = X[i, k]", f"{EACH_J} C[j] = B[j]")
    assert last_line(rewritten(text, lf.compute_inline("B"))) == "C[j] = X[j, 7]"


def test_each_load_finds_its_own_store():
    text = program("B[0] = 1", "B[1] = 2", "C[0] = B[1] * A[0] + B[0]")
    assert last_line(rewritten(text, lf.compute_inline("B"))) == "C[0] = 2 * A[0] + 1"


def test_in_a_shared_nest_and_from_an_earlier_iteration():
    text = program(EACH_I, "    B[i] = X[i, 0]", "    A[i] = i", "    if i > 0: C[i] = B[i - 1]")
    assert last_line(rewritten(text, lf.compute_inline("B"))) == "C[i] = X[i - 1, 0]"


def test_into_bounds_and_conditions_under_a_guard_that_reads_memory():
    text = program(
        *(EACH_I, "    if A[i] > 0:", "        B[i] = X[i, i] % 4", "        A[i] = 0"),
        *("        for k in range(B[i]):", "            if B[i] > 1: C[i] += k"),
    )
    assert headers(rewritten(text, lf.compute_inline("B")))[2:] == [
        "for k in range(X[i, i] % 4)",
        "if X[i, i] % 4 > 1",
    ]


def test_a_chain_of_doublings_stays_shared():
    lines = [f"T{n} = empty(i64)\n    T{n}[()] = T{n - 1}[()] + T{n - 1}[()]" for n in range(1, 40)]
    text = "\n    ".join(["def f(T0: InOut[i64]):", *lines, "T0[()] = T39[()]"])
    after = rewritten(text, *(lf.compute_inline(f"T{n}") for n in range(1, 40)))
    assert len(after.body) == 1 and len(str(after)) < 2000


@pytest.mark.parametrize(
    ("shape", "lines"),
    [
        ("8", ["B[0] = 3", f"{EACH_J} C[j] = B[j]"]),
        ("8, 8", [f"{EACH_I} B[i, i] = A[i]", f"{EACH_J} C[j] = B[j, 2]"]),
        ("8", ["for i in range(7): B[i] = A[i]", f"{EACH_J} C[j] = B[j]"]),
        ("8", [EACH_I, "    if i != 3: B[i] = A[i]", f"{EACH_J} C[j] = B[j]"]),
        ("8", [EACH_I, "    if A[i] > 0: B[i] = 1", "    if A[i] > 0: C[i] = B[i]"]),
        ("8", [f"{EACH_I} B[i] = A[i]", f"{EACH_J} C[j] = B[A[j]]"]),
        ("8", [f"{EACH_I} B[A[i] % 8] = i", f"{EACH_J} C[j] = B[A[j] % 8]"]),
        ("8", [EACH_I, "    C[i] = B[i]", "    B[i] = A[i]"]),
    ],
)
def test_a_load_that_may_miss_the_store_is_refused(shape, lines):
    refusal = refusal_of(program(*lines, shape=shape), lf.compute_inline("B"))
    assert "does not provably fall on" in refusal.reason


@pytest.mark.parametrize(
    ("lines", "tensor"),
    [
        ([f"{EACH_I} B[i] = A[i]", "A[5] = 0", f"{EACH_J} C[j] = B[j]"], "A"),
        ([f"{EACH_I} B[i] = A[7 - i]", f"{EACH_J} A[j] = B[j]"], "A"),
        ([f"{EACH_I} B[i] = A[i]", "for t in range(2):", f"    {EACH_J} A[j] += B[j]"], "A"),
        ([f"{EACH_I} B[i] = A[i]", "B[A[0] % 8] = 0", f"{EACH_J} C[j] = B[j]"], "B"),
    ],
)
def test_an_overwritten_operand_or_element_has_a_witness(lines, tensor):
    assert refusal_of(program(*lines), lf.compute_inline("B")).witness.tensor == tensor


def test_a_load_that_never_runs_takes_an_earlier_store():
    text = program(f"{EACH_I} B[i] = A[i]", "for j in range(0): C[j] = B[j]", f"{EACH_I} B[i] = 0")
    assert last_line(rewritten(text, lf.compute_inline("B"))) == "C[j] = A[j]"


def test_writing_an_operand_in_place_is_fine():
    text = program(f"{EACH_I} B[i] = A[i] * 2", f"{EACH_J} A[j] = B[j] + 1")
    assert last_line(rewritten(text, lf.compute_inline("B"))) == "A[j] = A[j] * 2 + 1"


@pytest.mark.parametrize(
    ("lines", "name", "reason"),
    [
        ([f"{EACH_I} C[i] = A[i]"], "C", "C is a parameter"),
        (["B[0] = 0", f"{EACH_I} B[0] += A[i]", "C[0] = B[0]"], "B", "computed from itself"),
        ([f"{EACH_I} B[i] = A[i]", 'call("sort", [B], [C])'], "B", "a Call uses the whole of B"),
        (
            [EACH_I, "    s = empty(i64)", "    s[()] = A[i]", "    B[i] = s[()]", "C[0] = B[0]"],
            "B",
            "B is made of s",
        ),
        (["B[0] = 1"], "Q", "there is no tensor 'Q'; choose from A, X, C, D, B"),
    ],
)
def test_other_refusals(lines, name, reason):
    assert reason in refusal_of(program(*lines), lf.compute_inline(name)).reason


@pytest.mark.parametrize("depth", [16, 30, 48])
def test_a_deep_nest_gets_an_answer(depth):
    """Past some depth the order of two iterations is too long for isl, and the answer is no."""

    def deep(store):
        loops = (" " * level + f"for x{level} in range(2):\n" for level in range(depth))
        return "".join(loops) + " " * depth + store + "\n"

    before = nest("T = empty(i64[2])\n" + deep("T[x0] = B[x9]") + deep("A[x0] += T[x1]"))
    result = lf.compute_inline("T")(before)
    assert result.map(lambda after: last_line(after) == "A[x0] += B[1]").value_or(depth > 16)


@pytest.mark.parametrize(
    "lines",
    [
        ["if C[j] > 0:", "    C[j] = 0", "    if C[j] <= 0: D[0, j] = B[3]"],
        ["if C[j] % 8 != 3:", "    C[j] = 3", "    D[0, j] = B[C[j] % 8]"],
    ],
)
def test_a_guard_says_nothing_of_a_later_load_of_the_same_element(lines):
    text = program(f"{EACH_I} B[i] = A[i]", "A[3] = 9", EACH_J, *(f"    {s}" for s in lines))
    assert lf.compute_inline("B")(parsed(text)).failure().witness.tensor == "A"


def test_a_periodic_index_stays_within_what_was_stored():
    before = nest("""
        T = empty(i64[N])
        for i in range(N): T[i] = X[i] * 2
        for j in range(N): A[j] = T[(j + 1) % N] - T[B[j] % N]
        """)
    after = rewritten(before, lf.compute_inline("T"))
    assert last_line(after) == "A[j] = X[(j + 1) % N] * 2 - X[B[j] % N] * 2"


def _padded(producer):
    return f"""
def f(A: i64[N], C: InOut[i64[N]]):
    T = empty(i64[N + 2]){producer}
    for j in range(N):
        C[N - 1 - j] = T[j] + 3 * T[j + 2]
"""


@pytest.mark.parametrize(
    "producer",
    [
        """
    for i in range(N + 2):
        if i == 0:
            T[i] = 7
        elif i <= N:
            T[i] = A[i - 1]
        else:
            T[i] = i""",
        """
    for i in range(N + 2):
        if i < N and A[i] > 0:
            T[i] = A[i]
        else:
            T[i] = i""",
        """
    if N > 4:
        for i in range(N + 2):
            T[i] = A[i % 4]
    else:
        for i in range(N + 2):
            T[N + 1 - i] = i""",
        """
    for i in range(N + 2):
        T[i] = 7
        if i < N:
            T[i] = A[i]""",
        """
    for i in range(N + 2):
        T[i] = 7
        if i < N:
            if A[i] > 0:
                T[i] = A[i]""",
        """
    T[0] = 7
    for i in range(N):
        T[i + 1] = A[i]
    T[N + 1] = 8""",
    ],
)
def test_a_load_that_several_stores_feed_chooses_among_their_values(producer):
    assert "T" not in str(rewritten(_padded(producer), lf.compute_inline("T")))


@pytest.mark.parametrize(
    ("arms", "cause"),
    [
        ("if i < N and C[i] > 0: T[i] = 1\n        else: T[i] = 2", "C is written again"),
        ("if i < N: T[i] = A[i]", "does not provably fall"),
        ("T[i] = i\n        if T[i] > 2: T[i] = 2", "written again"),
    ],
)
def test_a_choice_needs_a_steady_condition_and_a_store_in_every_case(arms, cause):
    text = _padded(f"\n    for i in range(N + 2):\n        {arms}")
    assert cause in refusal_of(text, lf.compute_inline("T")).reason
