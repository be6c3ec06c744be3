"""Scheduled programs that between them take every path through lowering and the generator."""

import numpy as np

import loopfold as lf
from loopfold.backends.sizes import values_of
from loopfold.translators.analyses.variables import sizes_of

SOFTMAX = """
def softmax(X: f32[N, M], Y: Out[f32[N, M]]):
    for i in parallel(N):
        top = empty(f32)
        total = empty(f32)
        E = empty(f32[M])
        top[()] = -inf
        total[()] = 0.0
        for k in vector(M):
            top[()] = maximum(top[()], X[i, k])
        for k in vector(M):
            E[k] = exp(X[i, k] - top[()])
            total[()] += E[k]
        for k in vector(M):
            Y[i, k] = E[k] / total[()]
"""

_TEXT = """
def neighbours(X: f32[N + 2], scale: f32, Y: Out[f32[N]], B: Out[bool[N]]):
    for i in vector(N):
        Y[i] = (X[i] + X[i + 2]) * scale + X[0] + f32(i)
        B[i] = X[i + 1] > 0

def mixed_widths(A: i8[N], F: bool[N], Y: Out[f64[N]], Z: Out[u8[N]], any_: InOut[bool]):
    for i in vector(N):
        Y[i] = f64(A[i]) if F[i] else 0.5
    for i in vector(N):
        Z[i] = u8(A[i]) >> 1
        any_[()] = logical_xor(any_[()], F[i])

def backwards(X: f64[N], Y: Out[f64[N]], Z: Out[f64[N]]):
    for i in vector(N):
        Y[i] = X[N - 1 - i]
        Z[N - 1 - i] = X[i] + 1

def rows_of_three(V: f32[N, 3], W: Out[f32[N, 3]], P: InOut[f32[N, 2]]):
    for i in vector(N):
        S = empty(f32)
        S[()] = 0.0
        for k in range(3):
            S[()] += V[i, k] * V[i, k]
        for k in unrolled(3):
            W[i, k] = V[i, k] * S[()]
        P[i, 1] = S[()]

def rows_read_back(X: i16[N], W: InOut[i16[N, 3]], B: Out[bool[N, 2]], C: InOut[i16[N, 4]]):
    for i in vector(N):
        W[i, 0] = X[i]
        B[i, 0] = X[i] > 0
        W[i, 1] = W[i, 0] + W[i, 2]
        B[i, 1] = True
        W[i, 2] = 7
        W[i, 0] = 1
        if X[i] > 1:
            for k in unrolled(4):
                C[i, k] = W[i, 0] + i16(k)

def gather_and_scatter(X: f32[N, 11], I: i32[N], Y: InOut[f32[N, N]]):
    for i in vector(N):
        Y[i, 0] = X[i, 10] + X[i64(I[i]) % N, i % 11]

def masks(X: i32[N], Y: InOut[i32[N]], S: InOut[i32], first: InOut[i32]):
    for i in vector(N):
        T = empty(i32[2])
        T[0] = 1
        T[1] = 2
        if X[i] > 0:
            T[i % 2] = X[i]
            if X[i] > 2:
                S[()] += X[i]
            else:
                Y[i] = 100 // X[i]
        elif i == 5:
            first[()] = X[i]
        else:
            T[1] = 7
        Y[i] += T[0] * T[1]

def guarded_loads(X: f32[N], Y: Out[f32[N]], B: Out[bool[N]]):
    for i in vector(N):
        Y[i] = (X[i - 1] * 2 if i > 0 else X[i]) + (X[i + 1] if i + 1 < N else 0.0)
        B[i] = i + 3 < N and X[i + 3] > 0 or N > 100 and X[100] > 0

def costly_arm(X: f64[N], Y: Out[f64[N]]):
    for i in vector(N):
        Y[i] = X[i] / 3 / 5 / 7 / 11 / X[i - 1] if i > 0 and X[i] > 3 else X[i]

def tiles(X: f32[N], Y: Out[f32[N]], Z: InOut[f32[N]], S: InOut[f32]):
    for o in parallel((N + 39) // 40):
        for i in vector(40):
            if 40 * o + i < N:
                Y[40 * o + i] = X[40 * o + i]
                S[()] += X[40 * o + i]
    for o in parallel((N + 49) // 50):
        for i in vector(minimum(50, N - 50 * o)):
            if 50 * o + i >= 3 and X[50 * o + i] > 0:
                Z[50 * o + i] = X[50 * o + i - 3]

def columns(X: f32[N, 21], S: InOut[f32[21]], M: InOut[f32[22]]):
    for k in parallel(N):
        for j in vector(21):
            S[j] += X[k, j] * X[k, j]
            M[j + 1] = maximum(M[j + 1], X[k, j])
    for k in vector(N):
        for j in range(21):
            S[j] += X[k, j]

def uneven_windows(X: i64[N, 10], S: InOut[i64[10]], R: InOut[i64[2, 10]]):
    for k in parallel(N):
        for a in range(3):
            for b in vector(4):
                if 4 * a + b < 10:
                    S[4 * a + b] += X[k, 4 * a + b]
    for r in parallel(2):
        for k in vector(N):
            for j in range(4):
                if j + 8 < 10:
                    R[r, j + 8] = R[r, j + 8] ^ X[k, j]

def nearest(P: f32[3, 20], C: f32[20, N], R: InOut[f32[3]]):
    for i in parallel(3):
        for j in vector(N):
            S = empty(f32)
            S[()] = 0.0
            for k in range(20):
                S[()] += (P[i, k] - C[k, j]) * (P[i, k] - C[k, j])
            R[i] = minimum(R[i], S[()])

def long_scratch(X: f32[N], Y: Out[f32[N]]):
    for i in vector(N):
        T = empty(f32[N + 1])
        T[0] = X[i]
        for k in range(N):
            T[k + 1] = T[k] + 1
        Y[i] = T[i]

def triangle(X: i16[N], Y: InOut[i16[N]]):
    for i in vector(N):
        for k in range(i):
            Y[i] += X[k]

def bounds_from_memory(X: i32[N], L: InOut[i64], Y: InOut[i32[N]]):
    L[()] = N - 2
    for i in vector(L[()] // 2, L[()]):
        if 0 <= i and i < N:
            L[()] += 1
            Y[i] = X[i]

def odd_nests(X: i32[N, 5], Y: Out[i32[N, 5]], S: InOut[i32]):
    for i in vector(N):
        for j in parallel(5):
            Y[i, j] = X[i, j]
    for i in parallel(N):
        for j in parallel(5):
            S[()] += X[i, j]
    for i in blockIdx.x(N):
        for j in threadIdx.x(5):
            Y[i, j] += 1
        barrier()

def fused_index(X: f32[N, 64], B: f32[64], Y: Out[f32[N, 64]]):
    for i in vector(64 * N):
        Y[i // 64, i % 64] = X[i // 64, i % 64] + B[i % 64]
"""
NESTS = {text.split("(")[0].split()[1]: text for text in _TEXT.strip().split("\n\n")}


def arguments_of_size(text, size):
    """Small whole numbers, whose float sums are exact in any order."""
    program, generator = lf.parse(text).unwrap(), np.random.default_rng(size)
    sizes, arguments = dict.fromkeys(sizes_of(program), size), {}
    for param in program.params:
        if param.mode != "out":
            tensor = param.tensor
            values = generator.integers(-4, 6, values_of(tensor.shape, sizes))
            array = np.asarray(values > 0 if tensor.dtype == "bool" else values).astype(
                tensor.dtype.numpy
            )
            arguments[tensor.name] = array if tensor.shape or param.mode == "inout" else array[()]
    return arguments
