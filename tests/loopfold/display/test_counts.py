"""Counts and orders, against Python running the program's text on tensors that keep a log."""

import ast
from collections import Counter
from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold import display, text


class Logged:
    def __init__(self, name, log):
        self.name, self.log = name, log

    def __getitem__(self, index):
        self.log.append(("load", self.name, index))
        return 1.0

    def __setitem__(self, index, value):
        self.log.append(("store", self.name, index))


def log_of(program, sizes):
    log = []
    names = {name: getattr(text, name) for name in text.__all__} | sizes
    names |= {p.tensor.name: Logged(p.tensor.name, log) for p in program.params}
    names["empty"] = lambda *_: Logged("a temporary", log)
    exec(compile(ast.Module(ast.parse(str(program)).body[0].body, []), "text", "exec"), names)
    return log


BLUR = lf.parse("""
def blur(A: f32[N + 2, M], C: Out[f32[N, M]]):
    T = empty(f32[N + 2, M])
    for a in range(N + 2):
        for b in range(M):
            T[a, b] = A[a, b] + (A[a, b - 1] if b > 0 else 0.0)
    for i in range(N):
        for j in range(M):
            C[i, j] = T[i, j] + T[i + 2, j]
""").unwrap()
TRIANGLE = lf.parse("""
def triangle(A: f32[N, M], C: InOut[f32[N, M]]):
    for i in range(N):
        for j in range(minimum(i, M)):
            if (i + j) % 3 == 0 or i > 4:
                for k in range(j, M):
                    C[i, j] += A[i, k]
            else:
                C[i, j] = 0.0
""").unwrap()
STEPS = [
    *(lf.split(loop, factor) for loop in "ij" for factor in (2, 3)),
    *(lf.compute_at("T", loop) for loop in ("i", "j", "i_o")),
    *(lf.reorder("j", "i"), lf.tile("i", "j", 2, 4), lf.hoist_ifs(), lf.partition("b")),
]


@pytest.mark.parametrize("seed", range(24))
def test_costs_and_order_agree_with_python(seed):
    random = Random(seed)
    schedule = lf.seq(*map(lf.attempt, random.sample(STEPS, seed % 4)))
    program = schedule(random.choice([BLUR, TRIANGLE])).unwrap()
    sizes = {"N": random.randint(2, 7), "M": random.randint(1, 7)}
    log = log_of(program, sizes)
    kinds = [kind for kind, _, _ in log]
    assert display.costs(program, sizes)[:2] == (kinds.count("load"), kinds.count("store"))
    for kind, name, rows in (("store", "C", sizes["N"]), ("load", "A", sizes["N"] + 2)):
        expected = np.full((rows, sizes["M"]), ".", object)
        visited = Counter(index for *event, index in log if event == [kind, name])
        for number, index in enumerate(visited):
            expected[index] = str(number)
        picture = str(display.order(program, sizes, name, reads=kind == "load"))
        grid, captions = picture.split("\nWith ")
        drawn = grid.splitlines()[1:]
        assert [line.split() for line in drawn] == expected[: len(drawn)].tolist()
        assert len(drawn) >= sizes["N"]
        most = max(visited.values())
        assert {1: "", 2: "twice"}.get(most, f"{most} times") in captions
        assert ("Each numbered element" in captions) == (most > 1)


def test_a_large_tiled_nest_is_counted_exactly():
    p = lf.parse("""
def matmul(A: f32[N, N], B: f32[N, N], C: InOut[f32[N, N]]):
    for i in range(N):
        for j in range(N):
            for k in range(N):
                C[i, j] += A[i, k] * B[k, j]
""").bind(lf.tile("i", "j", 6, 64))
    assert display.costs(p, {"N": 10_001}) == (3 * 10_001**3, 10_001**3, 0)
    with pytest.raises(lf.Refused, match="too many iterations to count"):
        display.costs(p, {"N": 10**9})


def test_the_stated_conventions():
    p = lf.parse("""
def f(A: f64[N], scale: f64, C: Out[f64[N]]):
    call("sort", [A], [C])
    for i in range(N):
        T = empty(i16[i + 1, 2])
        if A[i] > scale:
            C[i] = A[i] * A[i]
        else:
            C[i] = scale
""")
    assert display.costs(p, {"N": 10}) == (10 + 10 + 10, 10 + 20, 2 * 10 * 2)
    assert display.costs(p, {"N": 0}) == (0, 0, 0)


def test_a_temporary_in_a_loop_has_a_grid_for_its_first_iterations():
    drawn = str(display.order(lf.compute_at("T", "i")(BLUR), {"N": 8, "M": 2}, "T"))
    assert "T at i=5" in drawn and "T at i=6" not in drawn
    assert drawn.endswith("T is made 8 times, and the first 6 are drawn.")


def test_tensors_that_are_visited_equally_often_share_a_caption():
    p = lf.parse("""
def f(A: f32[3], B: f32[3], C: f32[3], D: Out[f32[4]]):
    for i in range(4):
        D[i] = A[0] + B[i // 2] + C[1]
""")
    assert str(display.order(p, reads=True)).splitlines()[2:] == [
        "Each numbered element of A and C is loaded 4 times. Only the first is drawn.",
        "Each numbered element of B is loaded twice. Only the first is drawn.",
    ]


def test_one_store_can_be_picked():
    drawn = str(display.order(TRIANGLE, {"N": 3, "M": 2}, "C#1"))
    assert drawn.splitlines()[1:-1] == [". .", "0 .", "1 ."]


def test_an_order_that_data_decides_is_refused():
    p = lf.parse("def f(P: i64[N], C: Out[f32[N]]):\n  for i in range(N): C[P[i]] = 1.0")
    with pytest.raises(lf.Refused, match="depend on the data in P"):
        display.order(p)
