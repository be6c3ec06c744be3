import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize("name", ["softmax", "matmul"])
def test_the_example_runs_and_checks_itself(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "in parallel(" in printed and "in vector(" in printed
    assert "The result matches NumPy's." in printed
