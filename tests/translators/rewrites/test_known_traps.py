"""Programs on which loop schedulers have been known to give wrong numbers."""

import pytest

import loopfold as lf
from tests.translators.rewrites.checks import (
    assert_same_outputs,
    counts,
    parsed,
    refusal_of,
    rewritten,
)

# A name, a program, its steps, and what the result must hold.
ACCEPTED = [
    (
        "the tail of a split also guards the store that starts a sum",
        """
        def f(X: i32[9, 4], S: InOut[i32[9]]):
            for r in range(6):
                S[r] = 0
                for c in range(4):
                    S[r] += X[r, c]
        """,
        [lf.split("r", 4)],
        {"ifs": 1},
    ),
    (
        "two stores of a nest get different splits",
        """
        def f(X: f32[N, N], Y: Out[f32[N, N]], Z: InOut[f32[N, N]]):
            for r in range(N):
                for c in range(N):
                    Y[r, c] = X[c, r] + 2.0
                    Z[r, c] -= X[r, c]
        """,
        [lf.fission("r", "Y"), lf.split("c#0", 3), lf.split("r#1", 3)],
        {"nests": 2, "loops": 6},
    ),
    (
        "loops of different lengths merge under a guard",
        """
        def f(X: f32[8], Y: InOut[f32[8]], Z: InOut[f32[8]]):
            for a in range(5):
                Y[a] += X[a]
            for b in range(8):
                Z[b] -= X[b]
        """,
        [lf.merge_loops("a", "b")],
        {"loops": 1, "ifs": 1},
    ),
    (
        "each vector lane takes its own branch",
        """
        def f(short: f32[4], X: f32[18], Y: Out[f32[18]]):
            for n in range(18):
                if n >= 5 and n < 9:
                    Y[n] = short[n - 5]
                else:
                    Y[n] = X[n]
        """,
        [lf.vectorize("n")],
        {},
    ),
    (
        "nested guards each rise only as far as their variables",
        """
        def f(X: f32[5, 5], Y: InOut[f32[5, 5]]):
            for step in range(3):
                for r in range(5):
                    for c in range(5):
                        if step + r < 5:
                            if c < 4:
                                if step < 2:
                                    Y[r, c] += X[r, c]
        """,
        [lf.hoist_ifs()],
        {"ifs": 0},
    ),
    (
        "Ifs stay apart when the first changes the condition",
        """
        def f(X: InOut[i32[8]], Y: InOut[i32[8]]):
            for n in range(8):
                if X[n] > 0:
                    X[n] -= 3
                if X[n] > 0:
                    Y[n] += 1
        """,
        [lf.fuse_ifs()],
        {"ifs": 2},
    ),
    (
        "Ifs fuse in both branches and then inside",
        """
        def f(X: i64[8], Y: InOut[i64[8]], Z: InOut[i64[8]]):
            for n in range(8):
                if n < 5:
                    if X[n] > 0:
                        Y[n] = 1
                else:
                    Y[n] = 2
                if n < 5:
                    if X[n] > 0:
                        Z[n] = Y[n] + 5
                else:
                    Z[n] = Y[n] + 7
        """,
        [lf.fuse_ifs()],
        {"ifs": 2},
    ),
    (
        "a diamond of stores becomes one",
        """
        def f(x: i64[8], y: i64[8], z: i64[8], R: Out[i64[8]]):
            s = empty(i64[8])
            p = empty(i64[8])
            for n in range(8):
                s[n] = x[n] + y[n]
                p[n] = s[n] * z[n]
                R[n] = p[n] - s[n]
        """,
        [lf.inline_translate()],
        {"stores": 1, "temporaries": 0},
    ),
    (
        "the inliner keeps outputs, and what an inner loop reads",
        """
        def f(x: i64[8], P: Out[i64[8]], Q: Out[i64[8, 3]], R: Out[i64[8]]):
            t = empty(i64[8])
            for n in range(8):
                t[n] = x[n] * 5
                P[n] = t[n] + 1
                R[n] = P[n] * 2
                for m in range(3):
                    Q[n, m] = t[n] + m
        """,
        [lf.inline_translate()],
        {},
    ),
    (
        "a store with a constant index inlines",
        """
        def f(X: f32[N], Y: Out[f32[N, 3]]):
            T = empty(f32[1, N])
            for a in range(N):
                T[0, a] = X[a] - 1.0
            for b in range(N):
                for c in range(3):
                    Y[b, c] = T[0, b] * 4.0
        """,
        [lf.compute_inline("T")],
        {"stores": 1, "temporaries": 0},
    ),
    (
        "a load with a constant index inlines in reverse",
        """
        def f(X: f32[6], Y: Out[f32[6]]):
            T = empty(f32[1, 6])
            for a in range(6):
                T[0, a] = X[a] - 1.0
            for b in range(6):
                Y[b] = T[0, b] * 4.0
        """,
        [lf.reverse_compute_inline("Y")],
        {"stores": 1, "temporaries": 0},
    ),
    (
        "inlining still truncates to the type that was stored",
        """
        def f(X: f64[6], Y: Out[f64[6]]):
            T = empty(i32[6])
            for a in range(6):
                T[a] = X[a] * 1.3
            for b in range(6):
                Y[b] = T[5 - b] / 4
        """,
        [lf.compute_inline("T")],
        {"temporaries": 0},
    ),
    (
        "a read at a difference of two variables needs the whole row",
        """
        def f(X: i64[3, 7], Y: InOut[i64[3]]):
            T = empty(i64[3, 7])
            for a in range(3):
                for b in range(7):
                    T[a, b] = X[a, b] * 3
            for row in range(3):
                for u in range(4):
                    for v in range(4):
                        Y[row] += T[row, u - v + 3]
        """,
        [lf.compute_at("T", "row")],
        {"nests": 1},
    ),
    (
        "a sum moves together with the nest that zeroes it",
        """
        def f(X: i64[N, 4], Y: Out[i64[N]]):
            T = empty(i64[N])
            for z in range(N):
                T[z] = 0
            for r in range(N):
                for c in range(4):
                    T[r] += X[r, c]
            for n in range(N):
                Y[n] = T[n] * 3
        """,
        [lf.compute_at("T", "n")],
        {"nests": 1},
    ),
    (
        "two sums over one input share a pass",
        """
        def f(X: i64[5, 24], S: Out[i64[5]], Q: Out[i64[5]]):
            for a in range(5):
                S[a] = 0
                for b in range(24):
                    S[a] += X[a, b]
            for c in range(5):
                Q[c] = 0
                for d in range(24):
                    Q[c] += X[c, d] * X[c, d]
        """,
        [lf.compute_at_reduction()],
        {"loops": 2},
    ),
    (
        "two sums do not share a pass across a write to their input",
        """
        def f(X: InOut[i64[24]], S: Out[i64[1]], Q: Out[i64[1]]):
            S[0] = 0
            for a in range(24):
                S[0] += X[a]
            for b in range(24):
                X[23 - b] = b
            Q[0] = 0
            for c in range(24):
                Q[0] += X[c] * X[c]
        """,
        [lf.compute_at_reduction()],
        {"loops": 3},
    ),
]

REFUSED = [
    (
        "a sum cannot be inlined",
        """
        def f(X: f32[3, 5], Y: Out[f32[3]]):
            T = empty(f32[3])
            for r in range(3):
                T[r] = 0.0
                for c in range(5):
                    T[r] += X[r, c]
            for n in range(3):
                Y[n] = T[n] * 0.25
        """,
        [lf.compute_inline("T")],
    ),
    (
        "a value cannot be inlined past a write to its input",
        """
        def f(X: InOut[f32[6]], Y: Out[f32[6]]):
            T = empty(f32[6])
            for a in range(6):
                T[a] = X[a] * 3.0
            for b in range(6):
                X[b] += 1.0
            for c in range(6):
                Y[c] = T[c] + X[c]
        """,
        [lf.compute_inline("T")],
    ),
    (
        "a guarded overwrite is not a reduction to factor",
        """
        def f(X: i32[3, 5], Y: Out[i32[3]]):
            for r in range(3):
                Y[r] = 9
                for c in range(5):
                    if c <= r:
                        Y[r] = X[r, c]
        """,
        [lf.rfactor("c")],
    ),
    (
        "a dependence along the anti-diagonal forbids the swap",
        """
        def f(G: InOut[i64[N, N]]):
            for r in range(1, N):
                for c in range(N - 1):
                    G[r, c] = G[r - 1, c + 1] + 2
        """,
        [lf.reorder("c", "r")],
    ),
    (
        "a scatter cannot run in parallel",
        """
        def f(keys: i64[9], last: InOut[i64[3]]):
            for n in range(9):
                last[keys[n] % 3] = n
        """,
        [lf.parallel("n")],
    ),
    (
        "a triangle does not fuse as if it were a rectangle",
        """
        def f(X: f32[5, 5], Y: InOut[f32[5, 5]]):
            for r in range(5):
                for c in range(r + 1):
                    Y[r, c] += X[c, r]
        """,
        [lf.fuse("r", "c")],
    ),
]

# Each of these steps may be refused, so long as whatever is accepted keeps the outputs.
REFUSED_OR_RIGHT = [
    (
        "sums over windows that overlap, and then threads",
        """
        def f(X: f32[9, 4], Y: Out[f32[7]]):
            T = empty(f32[9])
            for r in range(9):
                T[r] = 0.0
                for c in range(4):
                    T[r] += X[r, c]
            for n in range(7):
                Y[n] = T[n + 2] - T[n]
        """,
        [lf.compute_at("T", "n"), lf.parallel("n")],
    ),
    (
        "a cache of a tensor that is written between its reads",
        """
        def f(X: InOut[f32[6]], Y: Out[f32[6]], Z: Out[f32[6]]):
            for a in range(6):
                Y[a] = X[a] + 2.0
            for b in range(6):
                X[b] = Y[5 - b]
            for c in range(6):
                Z[c] = X[c] * 3.0
        """,
        [lf.cache_read("X")],
    ),
    (
        "inlining a tensor whose rows come from different stores",
        """
        def f(X: i64[6], Y: Out[i64[2, 6]]):
            T = empty(i64[2, 6])
            for a in range(6):
                T[0, a] = X[a]
                T[1, a] = -X[a]
            for r in range(2):
                for c in range(6):
                    Y[r, c] = T[r, c] + 3
        """,
        [lf.compute_inline("T")],
    ),
]


def cases(table):
    return [pytest.param(*rest, id=name) for name, *rest in table]


@pytest.mark.parametrize(("text", "steps", "shape"), cases(ACCEPTED))
def test_accepted(text, steps, shape):
    assert counts(rewritten(text, *steps)).items() >= shape.items()


@pytest.mark.parametrize(("text", "steps"), cases(REFUSED))
def test_refused(text, steps):
    refusal = refusal_of(text, *steps)
    assert refusal.step == repr(steps[-1])
    assert refusal.reason


@pytest.mark.parametrize(("text", "steps"), cases(REFUSED_OR_RIGHT))
def test_refused_or_right(text, steps):
    before = parsed(text)
    assert_same_outputs(before, lf.seq(*map(lf.attempt, steps))(before).unwrap())
