"""Text that an earlier release printed must open in every later one. Never edit a fixture."""

from pathlib import Path

import numpy as np
import pytest
from returns.result import Success

import loopfold as lf
from loopfold.testing import run_as_python
from loopfold.translators.analyses.verify import verify

FIXTURES = Path(__file__).parents[2] / "fixtures"
TEXTS = [(FIXTURES / f"text_form_v{n}.txt").read_text() for n in (1, 2, 3, 4)]
TEXT, TEXT_2, TEXT_3, TEXT_4 = TEXTS


@pytest.mark.parametrize("text", TEXTS, ids=["1", "2", "3", "4"])
def test_each_version_opens_and_prints_as_it_was_stored(text):
    program = lf.parse(text).unwrap()
    assert verify(program) == Success(program)
    assert str(program) == text


def test_version_1_computes_what_it_did():
    arguments = {
        "A": np.array([[1, 3, 2, 0], [4, 2, 1, 3]], "f4"),
        "V": np.asfortranarray(np.arange(8.0).reshape(2, 4)),
        "K": np.array([0, 0, 1, -1], "i4"),
        "exp": 2.0,
        "B": np.array([False, False, False, True]),
        "narrow": 5,
        "wide": 200,
        "total": np.array(1.0),
        "G": np.arange(8).reshape(2, 4),
        "h": np.array(7, "i2"),
    }
    expected = {
        "C": [[0, 0.5, 13, 0], [np.nan, 4.5, 17, np.nan]],
        "total": 4.0,
        "G": [[-3, -1, 1, 3], [-3, -1, 1, 3]],
        "sorted": [[0, 1, 2, 3], [1, 2, 3, 4]],
        "bits": [200, 100, 50, 25],
        "h": -21,
        "u": 65535,
        "w": 0x40A00000,
    }
    program = lf.parse(TEXT).unwrap()
    for outputs in (run_as_python(TEXT, arguments), lf.run(program, arguments).unwrap()):
        np.testing.assert_equal(dict(outputs), expected)


def test_version_2_computes_what_it_did():
    arguments = {"A": np.array([1, 8, 3, 7]), "limit": 4, "rows": 2}
    expected = {"A": [1, 1, 1, 17], "trips": [0, 1, 4, 4], "C": [-4, -3]}
    program = lf.parse(TEXT_2).unwrap()
    for outputs in (run_as_python(TEXT_2, arguments), lf.run(program, arguments).unwrap()):
        np.testing.assert_equal(dict(outputs), expected)


def test_version_3_computes_what_it_did():
    arguments = {"Z": np.array([3 + 4j, -4], "c8"), "H": np.array([2048, 0], "f2"), "w": 2j}
    expected = {
        "Z": [25, 16],
        "H": [2048, 1],
        "C": [[-8 + 6j, 4 + 3j, 2 + 1j], [-8j, -4j, 2j]],
        "sizes": [5, 5],
        "total": 7 - 1j,
    }
    program = lf.parse(TEXT_3).unwrap()
    for outputs in (run_as_python(TEXT_3, arguments), lf.run(program, arguments).unwrap()):
        np.testing.assert_equal(dict(outputs), expected)


def test_version_4_computes_what_it_did():
    arguments = {"X": np.array([1.0, 99, 100, 1024])}
    expected = {"digits": [1, 2, 3, 4], "roots": [1, 9, 10, 32]}
    program = lf.parse(TEXT_4).unwrap()
    for outputs in (run_as_python(TEXT_4, arguments), lf.run(program, arguments).unwrap()):
        np.testing.assert_equal(dict(outputs), expected)
