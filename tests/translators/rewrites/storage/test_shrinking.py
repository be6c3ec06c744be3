from itertools import pairwise

import pytest

import loopfold as lf
from loopfold.adt import Alloc, Load, Map, Param, Program, Store, Tensor, Var
from loopfold.translators.analyses.sites import find_alloc
from tests.translators.rewrites.checks import counts, rewritten
from tests.translators.rewrites.placement.test_inlining import EACH_I, program

EACH_K = "    for k in range(8):"


@pytest.mark.parametrize(
    ("shape", "lines", "loops", "expected"),
    [
        ("8", [EACH_I, "    B[i] = A[i]", "    C[i] = B[i]"], "i", "i64"),
        ("8, 8", [EACH_I, EACH_K, "        B[k, i] = k", "        D[i, k] = B[k, i]"], "ik", "i64"),
        ("8, 8", [EACH_I, f"{EACH_K} B[k, i] = k", f"{EACH_K} C[i] += B[7 - k, i]"], "i", "i64[8]"),
        (
            "9",
            [EACH_I, "    B[i] = 1", "    B[i + 1] = i", "    C[i] = B[i] - B[i + 1]"],
            "i",
            "i64[2]",
        ),
        ("8", [EACH_I, "    B[i] = A[i]", "    if i > 0: C[i] = B[i - 1]"], "", "i64[8]"),
        ("8", [EACH_I, "    if i == 0: B[3] = 0", "    B[3] += i", "    C[i] = B[3]"], "", "i64"),
        ("1", [EACH_I, "    if i == 0 or A[i] > 0: B[0] = i", "    C[i] = B[0]"], "", "i64"),
        ("8", [EACH_I, "    if A[i] > 0: B[i] = i", "    if A[i] > 0: C[i] = B[i]"], "i", "i64"),
        (
            "1",
            [EACH_I, "    if i < 4: B[0] = 1", "    else: B[0] = 2", "    C[i] = B[0]"],
            "i",
            "i64",
        ),
        ("1", [EACH_I, "    for k in range(7 - i): B[0] = k", "    C[i] = B[0]"], "", "i64"),
        ("8", [EACH_I, "    B[i] = A[i] % 3", "    for k in range(B[i]): C[i] += k"], "i", "i64"),
        ("8", [EACH_I, f"{EACH_K} B[k] = X[i, k]", '    call("sort", [B], [C])'], "i", "i64[8]"),
        ("8", ["for i in range(2, 5): B[i] = i", "C[0] = B[2] + B[4]"], "", "i64[3]"),
        (
            "8",
            [
                EACH_I,
                EACH_K,
                "        if k == 0: B[i] = 0",
                "        B[i] += X[i, k]",
                "        D[i, k] = B[i]",
            ],
            "i",
            "i64",
        ),
    ],
)
def test_place_and_shape(shape, lines, loops, expected):
    after = rewritten(program(*lines, shape=shape), lf.shrink_buffers())
    site = find_alloc(after, "B")
    assert "".join(loop.var.name for loop in site.loops) == loops
    assert str(site.statement.tensor) == f"B: {expected}"
    assert lf.shrink_buffers()(after).unwrap() == after


def test_a_tile_with_a_tail_gets_a_constant_extent():
    after = rewritten(
        """
        def f(A: f32[N], C: Out[f32[N]]):
            T = empty(f32[N])
            unused = empty(f32[N])
            for i in range(N):
                T[i] = A[i] * 2.0
                C[i] = T[i]
        """,
        *(lf.split("i", 4), lf.fission("i_i", "T"), lf.shrink_buffers(), lf.parallel("i_o")),
    )
    assert "T = empty(f32[4])" in str(after) and counts(after)["temporaries"] == 1


def test_a_thousand_temporaries():
    i, tensors = Var("i"), [Tensor(f"t{n}", "f32", (4,)) for n in range(1000)]
    stores = [Store(b, (i,), Load(a, (i,))) for a, b in pairwise(tensors)]
    body = [*map(Alloc, tensors[1:-1]), Map(i, 0, 4, "serial", stores)]
    before = Program("f", (Param(tensors[0]), Param(tensors[-1], "out")), body)
    (loop,) = lf.shrink_buffers()(before).unwrap().body
    assert [s.tensor.shape for s in loop.body if isinstance(s, Alloc)] == [()] * 998


@pytest.mark.parametrize(("start", "limit"), [(0, 5000), (0, 2**30), (1, 2**30)])
def test_a_limit_on_a_size_does_not_become_the_size(start, limit):
    before = lf.parse(f"""
def f(A: f32[N, M], C: InOut[f32[M]]):
    assert M <= {limit}
    T = empty(f32[N, M])
    for j in range(N):
        for i in range({start}, M):
            if j < 9:
                T[j, i] = A[j, i]
        for i in range({start}, M):
            if j < 9:
                C[i] = T[j, i]
""").unwrap()
    assert "T = empty(f32[M])" in str(lf.shrink_buffers()(before).unwrap())
