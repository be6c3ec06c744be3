from random import Random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from returns.result import Success

from loopfold.testing import (
    arguments_for,
    programs,
    random_arguments,
    random_program,
    run_as_python,
)
from loopfold.translators.analyses.verify import verify


@settings(max_examples=60)
@given(programs(), st.data())
def test_programs_are_valid_and_read_nothing_uninitialised(program, data):
    assert verify(program) == Success(program)
    outputs = run_as_python(program, data.draw(arguments_for(program)), strict=True)
    assert outputs
    for output in outputs.values():
        if output.dtype in ("i4", "i8"):
            assert int("55" * output.itemsize, 16) not in output


def test_a_seed_gives_one_program_and_seeds_cover_the_language():
    assert random_program(Random(1)) == random_program(Random(1))
    texts = "".join(str(random_program(Random(seed))) for seed in range(80))
    for feature in [
        "else:",
        "while ",
        "InOut[",
        "empty(",
        "+=",
        "maximum(",
        "range(N)",
        "range(i",
        "] % ",
        "assert",
    ]:
        assert feature in texts


def test_arguments_meet_assumptions_and_strides():
    text = "def f(A: Strided[f32[N, M], -1, N], x: u8):\n    assert N % 16 == 3 and M > 20"
    for seed in range(5):
        arguments = random_arguments(text, Random(seed), values="rough")
        rows, columns = arguments["A"].shape
        assert rows % 16 == 3 and columns > 20
        assert arguments["A"].strides == (-4, 4 * rows)
        assert isinstance(arguments["x"], np.uint8)
