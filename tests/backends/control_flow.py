"""Programs whose course depends on their data, for every backend to run."""

import numpy as np

import loopfold as lf

MANDELBROT = """
def f(X: f64[M], Y: f64[N], C: Out[i64[N, M]], *, limit: int):
    for i in OUTER(N):
        for j in INNER(M):
            x = f64(0.0)
            y = f64(0.0)
            n = 0
            while n < limit and x * x + y * y <= 4.0:
                t = x * x - y * y + X[j]
                y = 2.0 * x * y + Y[i]
                x = t
                n += 1
            C[i, j] = n
"""
UNTIL_SMALL = """
def f(A: InOut[i64[N, M]], steps: Out[i64]):
    steps[()] = 0
    most = i64(9)
    while most > 1:
        most = i64(0)
        for i in OUTER(N):
            for j in INNER(M):
                A[i, j] //= 2
                most = maximum(most, A[i, j])
        steps[()] += 1
"""
EACH_ROW_UNTIL_SMALL = """
def f(A: InOut[i64[N, M]], steps: Out[i64[N]]):
    for i in OUTER(N):
        steps[i] = 0
        while A[i, 0] + A[i, M - 1] > 1:
            for j in INNER(M):
                A[i, j] //= 2
            steps[i] += 1
"""
SUM_OF_TRIPS = """
def f(A: i64[N, M], total: InOut[i64], doubt: Out[bool]):
    doubt[()] = False
    for i in OUTER(N):
        for j in INNER(M):
            x = A[i, j]
            while x > 1:
                x = x // 2 if x % 2 == 0 else 3 * x + 1
                total[()] += 1
                doubt[()] = logical_or(doubt[()], x > 9000)
"""
SEARCH = """
def f(A: i64[N, M], found: Out[i64[N]], *, wanted: int):
    for row in OUTER(N):
        k = i64(0)
        stop = False
        found[row] = -1
        while k < M and not stop:
            for i in range(k, k + 1):
                if 0 <= i and i < M:
                    if A[row, i] % 7 + wanted == 0:
                        found[row] = i
                        stop = True
            k += 1
"""
SIZED_BY_DATA = """
def f(A: i64[N, M], C: Out[i64[N]]):
    for i in OUTER(N):
        t = A[i, 0] - 9
        for n in range(minimum(maximum(t, 0), M), minimum(maximum(t, 0), M) + 1):
            T = empty(i64[n])
            for j in INNER(n):
                T[j] = A[i, j] * 2
            C[i] = 0
            for j in INNER(n):
                C[i] += T[n - 1 - j] * j
"""
TRIANGULAR = """
def f(A: InOut[i64[N, M]]):
    assert N <= M
    for i in range(N):
        T = empty(i64[i])
        for j in OUTER(i):
            s = i64(0)
            for k in INNER(j):
                s += A[i, k] * A[j, k]
            T[j] = s % 100
        for j in INNER(i):
            A[i, j] -= T[j]
"""
CALLS = """
def f(A: InOut[i64[N, M]], *, steps: int):
    k = 0
    while k < steps:
        for i in range(N):
            if A[i, 0] % 2 == k % 2:
                T = empty(i64[M - i])
                U = empty(i64[M - i])
                for j in INNER(M - i):
                    T[j] = A[i, j] * 7 % 31
                call("sort", [T], [U])
                for j in INNER(M - i):
                    A[i, j] = U[j]
        k += 1
"""
SHIFTED = """
def f(A: i64[N, M], C: Out[i64[rows, M]], *, shift: int, rows: int):
    assert rows <= N
    for i in OUTER(rows):
        for j in INNER(M):
            C[i, j] = A[i, j + shift] if 0 <= j + shift < M else i64(j // shift + shift % 4)
"""
A = np.random.default_rng(0).integers(1, 60, (5, 37))
CASES = {
    "mandelbrot": (
        MANDELBROT,
        {"X": np.linspace(-2, 0.5, 37), "Y": np.linspace(-1, 1, 5), "limit": 30},
    ),
    "until small": (UNTIL_SMALL, {"A": A}),
    "each row until small": (EACH_ROW_UNTIL_SMALL, {"A": A}),
    "sum of trips": (SUM_OF_TRIPS, {"A": A, "total": np.array(3)}),
    "search": (SEARCH, {"A": A, "wanted": -3}),
    "sized by data": (SIZED_BY_DATA, {"A": A}),
    "triangular": (TRIANGULAR, {"A": np.resize(A, (12, 13))}),
    "calls": (CALLS, {"A": A, "steps": 3}),
    "shifted": (SHIFTED, {"A": A, "shift": -3, "rows": 4}),
}

# With 0 made up for the element that is not there, none of these would end.
FAULTY = {
    "before the loop": """
    x = A[0, K[0, 0]]
    for i in OUTER(N):
        for j in INNER(M):
            y = x
            while y < 99: y *= 2
            C[i, j] = y""",
    "in the same iteration": """
    for i in OUTER(N):
        for j in INNER(M):
            y = A[i, K[i, j]]
            while y < 99: y *= 2
            C[i, j] = y""",
    "in the condition": """
    for i in OUTER(N):
        C[i, 0] = 0
        while A[i, C[i, 0]] >= 0: C[i, 0] += 1""",
    "in the body": """
    C[0, 0] = 0
    while C[0, 0] < 99:
        for i in OUTER(N):
            for j in INNER(M):
                C[0, 0] += A[i, K[i, j]]""",
    "in the body of one row": """
    for i in OUTER(N):
        C[i, 0] = 0
        while C[i, 0] < 99:
            for j in INNER(M):
                C[i, 0] += A[i, K[i, j]]""",
}
FAULTY_ARGUMENTS = {"A": A, "K": np.full_like(A, 37)}


def with_kinds(text, outer="range", inner="range"):
    return lf.parse(text.replace("OUTER", outer).replace("INNER", inner)).unwrap()


def faulty(name, *kinds):
    signature = "def f(A: i64[N, M], K: i64[N, M], C: Out[i64[N, M]]):"
    return with_kinds(signature + FAULTY[name], *kinds)


def as_python(text):
    return text.replace("OUTER", "range").replace("INNER", "range")
