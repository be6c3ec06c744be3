"""Export two kernels for from_c.c, a program that needs no Python.

python examples/from_c.py build
cc examples/from_c.c -I build build/smooth.o build/pick.o -pthread -lm -o build/from_c
build/from_c
"""

import sys

import loopfold as lf
from loopfold.text import Out, f32, i64, symbols

N, M = symbols("N M")


@lf.program
def smooth(A: f32[N + 2], scale: f32, C: Out[f32[N]]):
    assert N % 8 == 0
    for i in range(N):
        C[i] = (A[i] + A[i + 1] + A[i + 2]) * scale


@lf.program
def pick(A: f32[N], places: i64[M], C: Out[f32[M]]):
    for i in range(M):
        C[i] = A[places[i]]


if __name__ == "__main__":
    schedule = lf.seq(lf.split("i", 4096), lf.parallel("i_o"), lf.vectorize("i_i"))
    for program in (schedule(smooth).unwrap(), pick):
        print("Wrote", *lf.build(program, "llvm").unwrap().export(sys.argv[1]))
