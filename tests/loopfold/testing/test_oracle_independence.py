"""The oracle shares no code with the compiler, and yet knows the same language."""

import ast
import math
import sys
from fractions import Fraction
from pathlib import Path
from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold import adt, text
from loopfold.testing import oracle, random_arguments, random_program, run_as_python
from loopfold.testing.oracle import vocabulary

FOLDER = Path(oracle.__file__).parent
NODES = {"Program", "Stmt", "Expr", "Tensor", "Const", "Var", "Load", "OpCall"}
NODES |= {"Store", "Map", "If", "While", "Alloc", "Call", "Barrier"}
EVERY_HELPER = """
def f(A: f32[2 * N + 1], C: Out[f32[N]], D: Out[f32[N]]):
    for i in range(N):
        C[i] = fma(erf(A[i]), from_bits(to_bits(A[i]) + 1), f32(f64(A[i + 1])))
    call("roll", [C], [D], arguments=("$0", 1))
"""


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.name)
def test_it_imports_only_the_classes_of_the_nodes(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Import(names):
                assert not any(alias.name.startswith("loopfold") for alias in names)
            case ast.ImportFrom("loopfold.adt", names):
                assert {alias.name for alias in names} <= NODES
            case ast.ImportFrom(module, _, level):
                is_foreign = not level and not module.startswith("loopfold")
                assert is_foreign or module.startswith(oracle.__name__)


def test_it_runs_none_of_the_compilers_functions():
    programs = [lf.parse(EVERY_HELPER).unwrap(), *(random_program(Random(n)) for n in range(8))]
    cases = [(form, random_arguments(p, Random(0))) for p in programs for form in (p, str(p))]
    entered = set()

    def note(frame, event, _):
        entered.add((frame.f_globals.get("__name__", ""), frame.f_code.co_name))

    sys.setprofile(note)
    try:
        for program, arguments in cases:
            run_as_python(program, arguments, strict=True)
    finally:
        sys.setprofile(None)
    ours = {(module, name) for module, name in entered if module.startswith("loopfold")}
    assert (vocabulary.__name__, "fma") in ours
    reading_a_node = {"__hash__", "__eq__", "__iter__", "__len__", "__getitem__"}
    outside = {name for module, name in ours if not module.startswith(oracle.__name__)}
    assert outside <= reading_a_node


def test_it_knows_every_name_of_the_text_form_and_every_operator():
    not_in_a_body = {"InOut", "Out", "Strided", "symbols"}
    made_for_each_run = {"call", "empty", "lazy"}
    assert set(text.__all__) - not_in_a_body - made_for_each_run <= vocabulary.NAMES.keys()
    assert set(adt.OPERATORS) - {"select", "and", "or"} <= vocabulary.FUNCTIONS.keys()


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_its_fma_is_the_float_nearest_to_the_exact_value(kind):
    generator, limits = np.random.default_rng(0), np.finfo(kind)
    for scale in (1.0, math.sqrt(limits.tiny) / 64, math.sqrt(limits.max) / 16):
        for a, b, c in (generator.standard_normal((100, 3)) * scale).astype(kind):
            for addend in (c * kind(scale), -a * b):
                got = vocabulary.fma(a, b, addend)
                exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(addend))
                floats = (got, np.nextafter(got, kind(np.inf)), np.nextafter(got, kind(-np.inf)))
                errors = [abs(Fraction(float(each)) - exact) for each in floats]
                assert type(got) is kind and errors[0] == min(errors)


@pytest.mark.parametrize(
    ("operands", "result"),
    [
        ((1 + 2**-12, 1 + 2**-12, 2**-80), 1 + 2**-11 + 2**-23),  # Rounding twice sees a tie.
        ((1 + 2**-12, 1 + 2**-12, 0), 1 + 2**-11),
        ((3e38, 2, -3e38), 3e38),
        ((3e38, 2, 0), np.inf),
        ((3e38, 2, -np.inf), -np.inf),
        ((np.inf, 0, 1), np.nan),
        ((-1, 0, -0.0), -0.0),
        ((-1, 1, 1), 0.0),
        ((-1e-30, 1e-30, 0), -0.0),
    ],
)
def test_its_fma_at_the_edges(operands, result):
    with np.errstate(all="ignore"):
        np.testing.assert_equal(vocabulary.fma(*np.float32(operands)), np.float32(result))
