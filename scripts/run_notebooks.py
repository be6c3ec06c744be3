"""Execute the notebooks: each solution must be right, and each exercise as given unsolved."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lessons
import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config


def expecting(status, exercise, before=""):
    source = f"{before}_verdict = {lessons.call_of_check(exercise)}\n"
    return nbformat.v4.new_code_cell(f"{source}assert _verdict.status == {status!r}, _verdict")


def with_solutions(notebook):
    """The same cells among others that try the solutions.

    A solution runs before its exercise, so that the lesson goes on from the unsolved state.
    """
    cells = []
    for position, cell in enumerate(notebook.cells):
        if lessons.is_tagged(cell, "exercise"):
            solution = lessons.solution_after(notebook, position)
            cells += [expecting("right", cell, solution), cell, expecting("unsolved", cell)]
        else:
            cells.append(cell)
    return nbformat.v4.new_notebook(cells=cells, metadata=dict(notebook.metadata))


def execute(path):
    """The notebook with fresh outputs. It runs in an empty folder, away from the checkout."""
    notebook = lessons.read(path)
    tried = with_solutions(notebook)
    with tempfile.TemporaryDirectory() as folder:
        # Sockets in the folder, since notebooks that start together can pick the same TCP port.
        sockets = Config(KernelManager={"transport": "ipc", "ip": f"{folder}/kernel"})
        client = NotebookClient(
            tried, config=sockets, timeout=300, record_timing=False, coalesce_streams=True
        )
        client.execute(cwd=folder)
    own = {cell.id for cell in notebook.cells}
    notebook.cells = [cell for cell in tried.cells if cell.id in own]
    for count, cell in enumerate((c for c in notebook.cells if c.cell_type == "code"), start=1):
        cell.execution_count = count
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    return notebook


def passes(path, refresh):
    start = time.monotonic()
    try:
        notebook = execute(path)
    except CellExecutionError as error:
        print(f"{path.name} FAILED\n{error}", flush=True)
        return False
    if refresh:
        nbformat.write(notebook, path)
    print(f"{path.name} passed in {time.monotonic() - start:.0f} s", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all")
    parser.add_argument("--refresh", action="store_true", help="save the outputs in the notebooks")
    options = parser.parse_args()
    paths = options.notebooks or lessons.paths()
    # Some outputs are timings, so those that are kept come from one notebook at a time.
    with ThreadPoolExecutor(1 if options.refresh else min(4, os.cpu_count() or 1)) as pool:
        results = list(pool.map(lambda path: passes(path, options.refresh), paths))
    raise SystemExit(0 if all(results) else 1)


if __name__ == "__main__":
    os.environ["LOOPFOLD_CACHE_DIR"] = ""  # The user's kernel cache is neither read nor filled.
    main()
