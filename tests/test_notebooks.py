"""The notebooks as they are committed, and their scripts. `make notebooks` executes them."""

import re
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from scripts import lessons

PUBLIC = {"loopfold", *(f"loopfold.{name}" for name in ("adt", "exercises", "testing", "text"))}
each_notebook = pytest.mark.parametrize("path", lessons.paths(), ids=lambda path: path.stem)


def script(name, *arguments):
    command = [sys.executable, lessons.FOLDER.parent / "scripts" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if lessons.is_tagged(cell, tag)]


@each_notebook
def test_it_has_a_goal_and_exercises_with_folded_solutions(path):
    notebook = lessons.read(path)
    assert "**Goal.**" in notebook.cells[0].source
    assert len(tagged(notebook, "exercise")) == len(tagged(notebook, "solution")) >= 2
    assert all(cell.source.startswith("<details>") for cell in tagged(notebook, "solution"))
    assert f"({path.name})" in (lessons.FOLDER / "README.md").read_text(encoding="utf-8")


@each_notebook
def test_it_uses_public_modules_and_links_to_files_that_exist(path):
    source = "\n".join(cell.source for cell in lessons.read(path).cells)
    assert set(re.findall(r"^(?:from|import) (loopfold\S*)", source, re.MULTILINE)) <= PUBLIC
    assert all((path.parent / link).exists() for link in re.findall(r"\((\w+\.ipynb)\)", source))


@each_notebook
def test_its_outputs_are_saved_small_and_free_of_errors_and_paths(path):
    cells = [cell for cell in lessons.read(path).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert not re.findall(r"/(?:home|Users|root|tmp|usr|var)/|\.py\b|0x[0-9a-f]{8}", str(outputs))
    assert path.stat().st_size < 120_000


def test_handouts_keep_the_exercises_and_lose_the_solutions(tmp_path):
    assert script("write_handouts.py", tmp_path / "class").returncode == 0
    for path in lessons.paths():
        original, handout = lessons.read(path), lessons.read(tmp_path / "class" / path.name)
        kept = [cell.source for cell in original.cells if "<details>" not in cell.source]
        assert [cell.source for cell in handout.cells] == kept
        assert not any(cell.get("outputs") for cell in handout.cells)


def lesson(path, solution):
    exercise = 'loads = stores = ...\ncheck("1.1", loads, stores)'
    cells = [
        new_code_cell("from loopfold.exercises import check"),
        new_code_cell(exercise, metadata={"tags": ["exercise"]}),
        new_markdown_cell(f"```python\n{solution}\n```", metadata={"tags": ["solution"]}),
        new_code_cell("loads"),
    ]
    nbformat.write(new_notebook(cells=cells), path)
    return path


def test_a_wrong_solution_fails_the_run_and_no_file_changes(tmp_path):
    good = lesson(tmp_path / "good.ipynb", "loads, stores = 5000, 3000")
    bad = lesson(tmp_path / "bad.ipynb", "loads, stores = 3000, 1000")
    before = good.read_bytes()
    run = script("run_notebooks.py", good, bad)
    assert run.returncode == 1
    assert "good.ipynb passed" in run.stdout
    assert "bad.ipynb FAILED" in run.stdout
    assert good.read_bytes() == before


def test_refreshed_outputs_show_the_lesson_unsolved(tmp_path):
    path = lesson(tmp_path / "good.ipynb", "loads, stores = 5000, 3000")
    assert script("run_notebooks.py", "--refresh", path).returncode == 0
    _, exercise, _, last = lessons.read(path).cells
    assert "Not yet" in exercise.outputs[0].data["text/plain"]
    assert (last.execution_count, last.outputs[0].data["text/plain"]) == (3, "Ellipsis")
