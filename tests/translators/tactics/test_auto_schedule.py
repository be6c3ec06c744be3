import math
from random import Random

import numpy as np
import pytest

import loopfold as lf
from benchmarks.model_workloads import MODEL_WORKLOADS, PRODUCT_SHAPES
from benchmarks.other_workloads import OTHER_WORKLOADS, squared_error
from benchmarks.workloads import WORKLOADS, blur_edges, column_moments, softmax
from loopfold.adt import Alloc, Load, Map, postorder
from loopfold.testing import random_arguments, random_program, run_as_python
from loopfold.translators.analyses.variables import sizes_of

rng = np.random.default_rng(0)
EPSILONS = {"float32": 6, "float64": 32}


def scheduled(function, *args):
    return lf.auto_schedule("llvm")(lf.trace(function, *args).unwrap()).unwrap()


def nodes(program, kind):
    return [node for node in postorder(program) if isinstance(node, kind)]


def kinds(program):
    return {loop.kind for loop in nodes(program, Map)}


def assert_is_result(got, function, *args):
    """Within a few epsilons of NumPy's result in float64, and equal to it where that is whole."""
    precise = function(*(x.astype("f8") if x.dtype.kind == "f" else x for x in args))
    results = (r if isinstance(r, tuple) else (r,) for r in (got, function(*args), precise))
    for ours, theirs, wanted in zip(*results, strict=True):
        assert ours.dtype == theirs.dtype
        is_whole = ours.dtype.kind == "i" or all(np.all(x % 1 == 0) for x in (*args, wanted))
        tolerance = 0 if is_whole else EPSILONS[ours.dtype.name] * np.finfo(ours.dtype).eps
        np.testing.assert_allclose(ours, wanted, tolerance, tolerance * np.abs(wanted).max())


def assert_matches_numpy(function, *args):
    assert_is_result(lf.jit(function, strict=True)(*args), function, *args)


def whole(shape, dtype="f4", order="C"):
    """Numbers of which a million squares add up exactly in a float32, and none is zero."""
    return rng.integers(1, 5, shape).astype(dtype, order=order)


@pytest.mark.parametrize("name", [*WORKLOADS, *OTHER_WORKLOADS])
@pytest.mark.slow
def test_every_benchmark_is_right_when_large_enough_for_threads_and_tiles(name):
    function, make_args = (WORKLOADS | OTHER_WORKLOADS)[name]
    assert_matches_numpy(function, *make_args(rng, 0.27))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*MODEL_WORKLOADS, *PRODUCT_SHAPES])
def test_every_benchmark_with_a_product_or_a_scan_is_right(name):
    function, make_args = (MODEL_WORKLOADS | PRODUCT_SHAPES)[name]
    args = make_args(rng, 0.5)
    exact = function(*(arg.astype("f8") for arg in args))
    tolerance = 100 * np.finfo(args[0].dtype).eps * np.abs(exact).max()
    np.testing.assert_allclose(lf.jit(function, strict=True)(*args), exact, 0, tolerance)


def test_the_longest_sums_lose_no_term():
    """One term in a million is within a float32's rounding, so these are exact or in float64."""
    assert_matches_numpy(squared_error, whole(1_080_001), np.zeros(1_080_001, "f4"))
    assert_matches_numpy(softmax, rng.standard_normal((2, 1_000_003)))


@pytest.mark.parametrize(
    "x", [whole(1_080_001), rng.uniform(1, 2, 100_000).astype("f4"), rng.uniform(1, 2, 10**6)]
)
def test_the_comparison_notices_the_loss_of_the_smallest_term(x):
    total = x.sum(dtype="f8")
    assert_is_result(x.dtype.type(total), np.sum, x)
    with pytest.raises(AssertionError):
        assert_is_result(x.dtype.type(total - x.min()), np.sum, x)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
@pytest.mark.parametrize(
    ("axis", "dtype"),
    [(0, "f4"), (1, "f8"), (2, "i4"), ((0, 2), "f4"), ((1, 2), "f8"), (None, "f4")],
)
def test_reductions_over_any_axes_of_any_layout(axis, dtype, layout):
    x = whole((23, 531, 38), dtype, order="F" if layout == "F" else "C")
    y = rng.uniform(1, 1e6, x.shape).astype(dtype, order="F" if layout == "F" else "C")
    x, y = (each[::-1, :, ::2] if layout == "strided" else each for each in (x, y))

    def reduced(x, y):
        return np.sum(x * x, axis=axis), np.max(y, axis=axis)

    total, top = lf.jit(reduced, strict=True)(x, y)
    np.testing.assert_array_equal(total, reduced(x, y)[0], strict=True)
    np.testing.assert_array_equal(top, reduced(x, y)[1], strict=True)


def test_a_transposed_operand_and_very_wide_columns_are_tiled():
    x, y = rng.standard_normal((2, 515, 515))
    wide = rng.standard_normal((20, 20_001))
    cases = [(lambda x, y: x + y.T, (x, y), "tile_transposes")]
    cases += [(lambda x: x.sum(axis=0), (wide,), "tile_wide_reductions")]
    for function, args, tactic in cases:
        assert tactic in {step.tactic for step in scheduled(function, *args).history}
        assert_matches_numpy(function, *args)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("schedule", [None, lf.merge_loops()], ids=["automatic", "the user's own"])
def test_a_long_sum_is_about_as_accurate_as_a_pairwise_one(dtype, schedule):
    total = lf.jit(lambda x: x.sum(), schedule=schedule, strict=True)
    # Equal terms round the same way each time. One running f32 sum is off by 8% on the longest.
    for length in (1000, 50_000, 10_000_000):
        x = np.full(length, 0.1, dtype)
        assert math.isclose(total(x), float(x[0]) * length, rel_tol=32 * np.finfo(dtype).eps)


def test_softmax_keeps_one_row_and_runs_on_threads_and_vectors():
    program = scheduled(softmax, np.ones((50, 1024), np.float32))
    assert kinds(program) == {"parallel", "vector"}
    assert [str(a.tensor.shape[0]) for a in nodes(program, Alloc) if a.tensor.shape] == ["1024"]


@pytest.mark.parametrize(
    ("term", "dtype", "stored"),
    [
        (np.exp, "f4", False),
        (np.exp, "f8", True),
        (lambda x: x**3, "f8", False),
        (lambda x: x**1.7, "f4", True),
        (lambda x: x % 0.3, "f4", True),
    ],
)
def test_a_term_of_two_passes_is_stored_only_if_it_is_dear(term, dtype, stored):
    def shares(x):
        terms = term(x)
        return terms / terms.sum(axis=0)

    x = rng.uniform(1, 2, (300, 1024)).astype(dtype)
    assert any(len(a.tensor.shape) == 2 for a in nodes(scheduled(shares, x), Alloc)) == stored
    assert_matches_numpy(shares, x)


@pytest.mark.parametrize(
    ("row", "step"),
    [((2048,), "slide"), ((64,), "compute_at"), ((2**17,), "compute_at"), ((700, 3), "compute_at")],
)
def test_stencil_stages_slide_unless_rows_are_short_or_very_long(row, step):
    program = scheduled(blur_edges, np.ones((50, *row), np.float32))
    assert len(program.body) == 1 and "parallel" in kinds(program)
    assert [each.name for each in program.history].count(step) == 2


@pytest.mark.parametrize("rows", [5, 131, 300])
def test_sliding_stages_give_numpys_numbers_for_any_height(rows):
    program = scheduled(blur_edges, np.ones((50, 512), np.float32))
    image = rng.random((rows, 512), np.float32)
    assert "slide" in [step.name for step in program.history]
    result = lf.run(program, {"image": image}, "llvm").unwrap()["out"]
    np.testing.assert_array_equal(result, blur_edges(image))


def test_reductions_of_one_array_share_a_pass():
    program = scheduled(column_moments, np.ones((50, 1024), np.float32))
    readers = [s for s in program.body if any(load.tensor.name == "x" for load in nodes(s, Load))]
    assert len(readers) == 1


@pytest.mark.parametrize("name", ["softmax", "column_moments", "blur_edges", "nearest_centre"])
def test_the_history_alone_rebuilds_the_schedule(name):
    function, make_args = WORKLOADS[name]
    traced = lf.trace(function, *make_args(rng, 0.01)).unwrap()
    program = lf.auto_schedule("llvm")(traced).unwrap()
    assert all(step.tactic for step in program.history)
    assert lf.load_schedule(lf.dump_schedule(program.history)).unwrap()(traced).unwrap() == program


@pytest.mark.parametrize("seed", range(25))
def test_hints_never_change_results(seed):
    random = Random(seed)
    program = random_program(random)
    hints = dict.fromkeys(
        (size.name for size in sizes_of(program)), random.choice([0, 3, 5000, 10**6])
    )
    arguments = random_arguments(program, random)
    fast = lf.auto_schedule("llvm", hints)(program).unwrap()
    got = lf.run(fast, arguments, "llvm").unwrap()
    for name, wanted in run_as_python(program, arguments).items():
        np.testing.assert_array_equal(got[name], wanted)


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        (lf.auto_schedule("lvm"), "auto_schedule('lvm'): there is no such backend; choose from"),
        (lf.auto_schedule("llvm", {"N": "big"}), "the hint for N must be a whole number"),
        (lf.auto_schedule("llvm", {"ROWS": 9}), "there is no size 'ROWS'; choose from N"),
    ],
)
def test_bad_arguments_are_refused(schedule, cause):
    assert cause in str(schedule(lf.trace(softmax, np.ones((2, 3))).unwrap()).failure())


@pytest.mark.parametrize("name", ["residual_rms_norm", "adam_step"])
def test_large_outputs_are_never_read_back(name):
    function, make_args = WORKLOADS[name]
    program = scheduled(function, *make_args(rng, 0.01))
    assert not lf.reads(program) & {p.tensor for p in program.params if p.mode == "out"}


def test_short_reductions_run_across_the_lanes():
    def distances(points, centres):
        return np.sum(np.abs(points[:, None] - centres), axis=-1)

    def block_totals(x):
        return x.sum(axis=(1, 2))

    cases = [(distances, [(300, 21), (37, 21)], "vectorize_across_reductions")]
    cases += [(block_totals, [(300, 9, 21)], "reduce_down_short_rows")]
    for function, shapes, tactic in cases:
        args = [rng.uniform(1, 2, shape) for shape in shapes]
        assert tactic in {step.tactic for step in scheduled(function, *args).history}
        assert_matches_numpy(function, *args)


def test_a_strip_of_columns_goes_through_all_passes_and_computes_each_exp_once():
    x = rng.standard_normal((4001, 300), "f4").copy("F")
    text = str(scheduled(softmax, x))
    assert text.count("exp(") == 1 and "empty(f32[300, 256])" in text
    assert_matches_numpy(softmax, x)
