"""Write copies of the notebooks for a class: no solutions, and no outputs."""

import argparse
from pathlib import Path

import lessons
import nbformat


def handout(notebook):
    notebook.cells = [cell for cell in notebook.cells if not lessons.is_tagged(cell, "solution")]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return notebook


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if folder.resolve() == lessons.FOLDER:
        parser.error("that would overwrite the notebooks themselves")
    folder.mkdir(parents=True, exist_ok=True)
    for path in lessons.paths():
        nbformat.write(handout(lessons.read(path)), folder / path.name)
        print(folder / path.name)


if __name__ == "__main__":
    main()
