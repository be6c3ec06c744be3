import inspect
import linecache
import math

import numpy as np
import pytest

import loopfold as lf
from loopfold import text
from loopfold.adt import OPERATORS, Refused
from loopfold.text import InOut, Out, empty, f32, parallel, sqrt, symbols

N, M = symbols("N M")
GAIN = 0.5


def row_norms(A: f32[N, M], C: Out[f32[N]]):
    """The length of each row."""
    T = empty(f32[N])
    for i in parallel(N):
        T[i] = 0.0
        for k in range(M):
            T[i] += A[i, k] * A[i, k]
        C[i] = sqrt(T[i])


def test_reads_what_parse_reads():
    assert lf.program(row_norms) == lf.parse(inspect.getsource(row_norms)).unwrap()


def test_the_function_is_plain_python_once_its_sizes_have_values(monkeypatch):
    monkeypatch.setitem(globals(), "N", 1)
    monkeypatch.setitem(globals(), "M", 2)
    norms = np.zeros(1, "f4")
    row_norms(np.array([[3, 4]], "f4"), norms)
    assert norms[0] == 5


def test_outer_numbers_are_constants():
    width, halo = 4, 2

    @lf.program
    def scale(A: InOut[f32[width + halo]], B: f32[2 * N + 1]):
        for i in range(width):
            A[i] *= GAIN

    assert str(scale) == (
        "def scale(A: InOut[f32[6]], B: f32[2 * N + 1]):\n"
        "    for i in range(4):\n"
        "        A[i] *= 0.5\n"
    )


def test_a_mistake_has_its_line_in_the_file():
    here = inspect.currentframe().f_lineno
    with pytest.raises(Refused, match="A is read-only") as raised:

        @lf.program
        def f(A: f32[N]):
            A[0] = 1

    assert (raised.value.refusal.line, raised.value.refusal.column) == (here + 5, 13)


def test_an_outer_name_with_another_meaning_is_refused():
    exp, weight = math.exp, np.float32(2)

    def other_exp(A: InOut[f32[1]]):
        A[0] = exp(A[0])

    def captured(A: InOut[f32[1]]):
        A[0] = weight

    with pytest.raises(Refused, match=r"exp here is not the one from loopfold\.text"):
        lf.program(other_exp)
    with pytest.raises(Refused, match="weight is a NumPy value"):
        lf.program(captured)


def test_a_notebook_cell_works_and_code_with_no_source_is_refused(monkeypatch):
    cell = "@lf.program\ndef one(y: Out[f32]):\n    y[()] = 1\n"
    names = {"lf": lf, "Out": Out, "f32": f32, "__name__": "__main__"}
    with pytest.raises(Refused, match=r"give its text to lf\.parse"):
        exec(compile(cell, "<no source>", "exec"), names)
    entry = (len(cell), None, cell.splitlines(keepends=True), "<cell 1>")
    monkeypatch.setitem(linecache.cache, "<cell 1>", entry)
    exec(compile(cell, "<cell 1>", "exec"), names)
    assert names["one"] == lf.parse(cell).unwrap()


def test_every_operator_that_prints_as_a_call_is_a_name_of_the_form():
    assert {name for name, row in OPERATORS.items() if not row.lazy} <= set(text.__all__)
