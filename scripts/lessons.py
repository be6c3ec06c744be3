"""The notebooks as data: where they are, and which cells are exercises and solutions.

A code cell tagged "exercise" ends in a call of `check`. The Markdown cell after it, tagged
"solution", folds away one block of Python that answers it. The code cells tagged "definitions"
hold all that the exercises need.
"""

import re
from pathlib import Path

import nbformat

FOLDER = Path(__file__).resolve().parent.parent / "notebooks"


def paths():
    return sorted(FOLDER.glob("*.ipynb"), key=lambda path: int(path.name.partition("_")[0]))


def read(path):
    return nbformat.read(path, as_version=4)


def is_tagged(cell, tag):
    return tag in cell.metadata.get("tags", ())


def solution_after(notebook, position):
    """The code of the solution to the exercise at a position."""
    cell = notebook.cells[position + 1]
    if not is_tagged(cell, "solution"):
        raise ValueError(f"no solution follows this exercise:\n{notebook.cells[position].source}")
    [code] = re.findall(r"```python\n(.*?)```", cell.source, re.DOTALL)
    return code


def call_of_check(exercise):
    return exercise.source.splitlines()[-1]
