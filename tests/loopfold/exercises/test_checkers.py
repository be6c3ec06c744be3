"""Each checker against its notebook's own exercise and solution, and against wrong answers."""

import re
from functools import cache

import pytest

from loopfold.exercises import Verdict, check
from loopfold.exercises.checking import CHECKERS
from scripts import lessons
from tests.loopfold.exercises.cells import execute
from tests.loopfold.exercises.wrong_answers import WRONG_ANSWERS

NOTEBOOKS = {path.name: lessons.read(path) for path in lessons.paths()}
PLACES = {
    re.match(r'check\("(.*?)"', lessons.call_of_check(cell))[1]: (name, position)
    for name, notebook in NOTEBOOKS.items()
    for position, cell in enumerate(notebook.cells)
    if lessons.is_tagged(cell, "exercise")
}


@cache
def definitions(exercise):
    name, position = PLACES[exercise]
    names = {"__name__": "__notebook__"}
    for cell in NOTEBOOKS[name].cells[:position]:
        if lessons.is_tagged(cell, "definitions"):
            execute(cell.source, names)
    return names


def cell_of(exercise):
    name, position = PLACES[exercise]
    return NOTEBOOKS[name].cells[position]


def solution_of(exercise):
    name, position = PLACES[exercise]
    return lessons.solution_after(NOTEBOOKS[name], position)


def verdict_on(exercise, answer):
    names = dict(definitions(exercise))
    execute(answer, names)
    return eval(lessons.call_of_check(cell_of(exercise)), names)


def test_every_exercise_has_a_checker_and_a_wrong_answer():
    assert list(PLACES) == list(CHECKERS) == list(WRONG_ANSWERS)


@pytest.mark.parametrize("exercise", PLACES)
def test_the_exercise_as_given_is_unsolved(exercise):
    assert verdict_on(exercise, cell_of(exercise).source).status == "unsolved"


@pytest.mark.parametrize("exercise", PLACES)
def test_the_solution_is_right(exercise):
    verdict = verdict_on(exercise, solution_of(exercise))
    assert verdict.status == "right", verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("exercise", "mistake", "advice"),
    [
        pytest.param(exercise, *case, id=f"{exercise}-{case[1]}")
        for exercise, cases in WRONG_ANSWERS.items()
        for case in cases
    ],
)
def test_a_wrong_answer_gets_advice(exercise, mistake, advice):
    solution = solution_of(exercise)
    answer = solution + mistake if isinstance(mistake, str) else solution.replace(*mistake)
    verdict = verdict_on(exercise, answer)
    assert verdict.status == "wrong", verdict
    assert advice in verdict.message


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        ("1.2", "schedule = lf.seq(lf.compute_inline('t1'), lf.compute_inline('t0'))"),
        (
            "1.3",
            "def traceable_limit(x):\n"
            "    peak = np.abs(x).max()\n"
            "    return x / np.where(peak > 1, peak, 1)",
        ),
        (
            "1.3",
            "def traceable_limit(x):\n"
            "    peak = np.abs(x).max()\n"
            "    return np.where(peak > 1, x / peak, x)",
        ),
        ("4.1", "order = ('F', 'K', 'V', 'X', 'E')"),
        ("5.1", "schedule = lf.seq(lf.tile('y', 'x', 64, 8), lf.compute_at('T', 'x_o'))"),
        ("6.1", "schedule = lf.seq(lf.merge_loops(), lf.reorder('i', 'j'))"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_other_right_answers_are_accepted(exercise, answer):
    verdict = verdict_on(exercise, answer)
    assert verdict.status == "right", verdict


def test_an_unknown_exercise_is_named():
    with pytest.raises(ValueError, match=r"no exercise '0\.1'"):
        check("0.1", 1)


def test_a_verdict_shows_a_students_text_as_text():
    html = Verdict("wrong", "It gave <b>.\nif a < b: <script>")._repr_html_()
    assert "It gave &lt;b&gt;." in html
    assert "if a &lt; b: &lt;script&gt;</pre>" in html
