"""Running a program on a GPU backend and comparing it with its own text run as Python."""

import inspect

import numpy as np

import loopfold as lf
from loopfold.adt import Map
from loopfold.adt.statements import GPU_AXES
from loopfold.testing import run_as_python
from loopfold.translators.analyses.sites import name_of, top_level, walk


def parsed(text):
    return lf.parse(inspect.cleandoc(text)).unwrap()


def whole(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def run_on(cupy, program, arguments, backend="cuda"):
    moved = {name: cupy.asarray(x) if np.ndim(x) else x for name, x in arguments.items()}
    for param in program.params:
        if param.mode == "inout":
            moved[param.tensor.name] = cupy.asarray(arguments[param.tensor.name])
    return {name: x.get() for name, x in lf.run(program, moved, backend).unwrap().items()}


def assert_matches(cupy, program, arguments, backend="cuda", oracle=None):
    expected = run_as_python(oracle or program, arguments)
    for name, got in run_on(cupy, program, arguments, backend).items():
        np.testing.assert_array_equal(got, expected[name], f"{name} of\n{program}", strict=True)


def bound_at_random(program, random):
    """The program with some loops split, and bound or vectorised wherever that is accepted."""
    for _ in range(12):
        loops = [s for s in walk(*top_level(program)) if isinstance(s.statement, Map)]
        if not loops:
            break
        site = random.choice(loops)
        loop = name_of(program, site)
        axes = GPU_AXES[3:] if site.loops and random.random() < 0.8 else GPU_AXES
        steps = [lf.split(loop, random.choice([2, 3, 4])), lf.vectorize(loop)]
        steps += [lf.bind(loop, random.choice(axes)) for _ in range(6)]
        program = random.choice(steps)(program).value_or(program)
    return program


def on_host(value):
    """The arrays and numbers in a result, in order."""
    if isinstance(value, tuple | list):
        return [part for item in value for part in on_host(item)]
    return [] if value is None else [value.get() if hasattr(value, "get") else value]


def assert_as_numpy(cupy, jitted, *args, tolerance=0):
    """Compare the results and the array arguments with those of the plain function."""
    ours = [cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
    theirs = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
    got, expected = on_host([jitted(*ours), ours]), on_host([jitted.__wrapped__(*theirs), theirs])
    for mine, wanted in zip(got, expected, strict=True):
        assert np.result_type(mine) == np.result_type(wanted)
        if tolerance:
            np.testing.assert_allclose(mine, wanted, 0, tolerance * np.abs(wanted).max(initial=0))
        else:
            np.testing.assert_array_equal(mine, wanted, strict=True)


def on_one_thread(jitted, *args):
    """The loops over data that the automatic schedule leaves with no block or thread loop near."""
    program = lf.auto_schedule("cuda")(lf.trace(jitted.__wrapped__, *args).unwrap()).unwrap()
    return [
        site.statement
        for site in top_level(program)
        if isinstance(site.statement, Map) and "Idx" not in str(site.statement)
    ]
