"""Running a notebook's cells without a kernel."""

import itertools
import linecache

_cell_numbers = itertools.count()


def execute(source, names):
    """Run code as a cell is run, with its source kept for `@lf.program`."""
    file = f"<cell {next(_cell_numbers)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
