"""What the evaluator spends: calls into the namespace, memory, stack and accuracy."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Const, Load, Map, OpCall, Store
from loopfold.backends.evaluator import compile_program


class Counting:
    """NumPy, with a tally of the names that are taken from it."""

    def __init__(self):
        self.calls = Counter()

    def __getattr__(self, name):
        self.calls[name] += 1
        return getattr(np, name)


def calls_of(program, *arrays):
    xp = Counting()
    compile_program(program, xp)(*arrays)
    return xp.calls


def peak_bytes(program, *arrays):
    kernel = compile_program(program)
    tracemalloc.start()
    try:
        kernel(*arrays)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def parsed(text):
    return lf.parse(text).unwrap()


SOFTMAX = parsed("""
def softmax(A: f32[N, M], C: Out[f32[N, M]]):
    for i in range(N):
        E = empty(f32[M])
        s = empty(f32)
        s[()] = 0.0
        for j in range(M):
            E[j] = exp(A[i, j])
            s[()] += E[j]
        for k in range(M):
            C[i, k] = E[k] / s[()]
""")
EDGES = """
def edges(A: f32[{0}, {0}], C: Out[f32[{0}, {0}]]):
    for i in range({0}):
        for j in range({0}):
            C[i, j] = A[i, j] - (A[i - 1, j] if i > 0 else 0.0)
"""


def test_an_imperfect_nest_takes_the_same_few_calls_at_any_size():
    counts = []
    for shape in [(3, 4), (300, 400)]:
        a = np.random.default_rng(0).random(shape, np.float32)
        counts.append(calls_of(SOFTMAX, a, c := np.empty_like(a)))
        np.testing.assert_allclose(c, np.exp(a) / np.exp(a).sum(1, keepdims=True), rtol=1e-5)
    assert counts[0] == counts[1]
    assert counts[0]["exp"] == counts[0]["sum"] == counts[0]["divide"] == 1
    assert counts[0].total() < 25


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [lf.split("j", 4)],
        [lf.tile("i", "j", 2, 64)],
        [lf.fuse("i", "j")],
        [lf.reorder("j", "i")],
    ],
    ids=str,
)
def test_guards_tails_and_fused_loops_are_slices_and_not_gathers(steps):
    program = parsed(EDGES.format(501))
    for step in steps:
        program = step(program).unwrap()
    a = np.random.default_rng(0).random((501, 501), np.float32)
    calls = calls_of(program, a, c := np.empty_like(a))
    np.testing.assert_array_equal(c, np.diff(a, axis=0, prepend=np.float32(0)))
    assert calls.total() < 200
    assert peak_bytes(program, a, c) < 1.5 * a.nbytes  # One index array would take twice as much.


def test_a_matrix_product_never_holds_all_its_terms():
    program = parsed("""
    def f(A: f32[N, N], C: Out[f32[N, N]]):
        for i in range(N):
            for j in range(N):
                C[i, j] = 0.0
                for k in range(N):
                    if k != i + j:
                        C[i, j] += A[i, k] * A[k, j]
    """)
    a, c = np.ones((256, 256), np.float32), np.empty((256, 256), np.float32)
    assert peak_bytes(program, a, c) < 256**3
    np.testing.assert_array_equal(c, 256 - (np.add.outer(range(256), range(256)) < 256))


def test_private_tensors_are_made_for_only_so_many_lanes_at_once():
    program = parsed("""
    def f(C: Out[i8[N]]):
        for i in range(N):
            T = empty(i8[N])
            for j in range(N):
                T[j] = i8(j)
            C[i] = T[i]
    """)
    c = np.empty(8192, np.int8)
    assert peak_bytes(program, c) < 8192**2 // 8
    np.testing.assert_array_equal(c, np.arange(8192).astype(np.int8))


def test_a_temporary_lives_only_from_its_first_use_to_its_last():
    names = ["A", *(f"T{n}" for n in range(30)), "C"]
    allocs = [f"{name} = empty(f64[N])" for name in names[1:-1]]
    nests = [f"for i in range(N): {names[n + 1]}[i] = {names[n]}[i] + 1.0" for n in range(31)]
    program = parsed("\n ".join(["def f(A: f64[N], C: Out[f64[N]]):", *allocs, *nests]))
    a, c = np.zeros(100_000), np.empty(100_000)
    assert peak_bytes(program, a, c) < 3 * a.nbytes
    assert (c == 31).all()


def test_one_long_row_does_not_make_every_row_long():
    program = parsed("""
    def f(starts: i64[N + 1], values: i64[K], C: Out[i64[N]]):
        for i in range(N):
            C[i] = 0
            for k in range(starts[i], starts[i + 1]):
                C[i] += values[k]
    """)
    lengths, c = np.ones(30_000, np.int64), np.empty(30_000, np.int64)
    lengths[7] = 30_000
    starts = np.concatenate([[0], lengths.cumsum()])
    assert calls_of(program, starts, np.ones(starts[-1], np.int64), c)["sum"] < 10
    np.testing.assert_array_equal(c, lengths)


def chain(length, step):
    program = parsed("def f(A: f64[N], C: Out[f64[N]]):\n for i in range(N): C[i] = A[i]")
    loop = program.body[0]
    store = loop.body[0]
    value = store.value
    for _ in range(length):
        value = step(value, store.value)
    body = [Store(store.tensor, store.indices, value)]
    return program.with_body([Map(loop.var, loop.start, loop.stop, loop.kind, body)])


def test_sixty_doublings_are_sixty_additions():
    a, c = np.arange(5.0), np.empty(5)
    assert calls_of(chain(60, lambda x, _: OpCall("add", (x, x))), a, c)["add"] == 60
    np.testing.assert_array_equal(c, a * 2.0**60)


def test_a_chain_of_ten_thousand_steps_holds_a_few_of_them():
    a, c = np.arange(2000.0), np.empty(2000)
    program = chain(10_000, lambda x, first: OpCall("add", (x, first)))
    assert peak_bytes(program, a, c) < 1000 * a.nbytes
    np.testing.assert_array_equal(c, a * 10_001)


def test_a_deep_chain_of_guarded_loads():
    def step(x, first):
        (i,) = first.indices
        before = Load(first.tensor, (OpCall("subtract", (i, Const(1))),))
        inside = OpCall("greater", (i, Const(0)))
        return OpCall("select", (inside, OpCall("add", (x, before)), x))

    a, c = np.ones(3), np.empty(3)
    compile_program(chain(1500, step))(a, c)
    assert c.tolist() == [1, 1501, 1501]


@pytest.mark.parametrize("columns", [1, 3])
def test_a_long_sum_is_pairwise_along_any_axis(columns):
    program = parsed("""
    def f(A: f32[N, M], C: Out[f32[M]]):
        for j in range(M):
            C[j] = 0.0
            for i in range(N):
                C[j] += A[i, j]
    """)
    a = np.full((3_000_001, columns), 0.1, np.float32)
    np.testing.assert_allclose(lf.run(program, {"A": a}).unwrap()["C"], 300_000.1, rtol=1e-6)
