"""The parts of the GPU notebook that `make notebooks` passes over where there is no device."""

import numpy as np

import loopfold as lf
from scripts import lessons
from tests.loopfold.exercises.cells import execute


def test_the_lesson_and_its_solutions_run_on_a_gpu(gpu, capsys):
    notebook, names, schedules = lessons.read(lessons.FOLDER / "9_gpu.ipynb"), {}, []
    for position, cell in enumerate(notebook.cells):
        if lessons.is_tagged(cell, "exercise"):
            execute(lessons.solution_after(notebook, position), names)
            schedules.append(names["schedule"])
        elif cell.cell_type == "code":
            execute(cell.source, names)
    assert "cuda: the same bits as NumPy" in capsys.readouterr().out

    a = np.random.default_rng(0).integers(-4, 5, (3, 1024)).astype(np.float32)
    biased, summed = schedules[0](names["add_bias"]), schedules[1](names["row_sums"])
    c = lf.run(biased.unwrap(), {"A": gpu.asarray(a), "B": gpu.asarray(a[0])}, "cuda").unwrap()["C"]
    s = lf.run(summed.unwrap(), {"A": gpu.asarray(a)}, "cuda").unwrap()["S"]
    np.testing.assert_array_equal(c.get(), a + a[0])
    np.testing.assert_array_equal(s.get(), a.sum(axis=1))
