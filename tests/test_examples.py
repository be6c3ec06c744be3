import re
import runpy
from pathlib import Path

import pytest

from benchmarks.examples import EXAMPLES as EXAMPLES_UNDER_JIT
from tests.loopfold.jitting.agreement import assert_agrees

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize("name", ["softmax", "matmul", "sliding_blur"])
@pytest.mark.slow
def test_the_example_runs_and_checks_itself(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "in parallel(" in printed and "in vector(" in printed
    assert "The result matches NumPy's." in printed


def test_the_stencil_that_is_tiled_in_time_checks_itself(capsys):
    runpy.run_path(str(EXAMPLES / "time_tiled_heat.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "for t_o in" in printed and "The result matches NumPy's." in printed


@pytest.mark.parametrize("name", EXAMPLES_UNDER_JIT)
def test_the_program_gives_numpys_answer_with_no_fall_back(name):
    jitted, problem = EXAMPLES_UNDER_JIT[name]
    assert_agrees(jitted.__wrapped__, lambda: problem(50), tolerance=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", EXAMPLES_UNDER_JIT)
def test_the_program_runs_as_a_script(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert re.fullmatch(r"The .* \d+\.\d+.*\n", capsys.readouterr().out)


def test_the_fit_finds_the_simulations_parameters():
    result = runpy.run_path(str(EXAMPLES / "fit_simulation.py"))["fit"]()
    assert result.x == pytest.approx([0.3, 0.15], abs=0.005)
