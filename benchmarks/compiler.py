"""How quick the rewrites themselves are, and how they grow with the program."""

import statistics
from collections.abc import Callable
from functools import partial
from itertools import count

import loopfold as lf
from benchmarks.timing import seconds

# Analyses are cached by value, so every timed program gets a size that no other has had.
_unused_sizes = count(1000)


def _program(lines: list[str]):
    size = next(_unused_sizes)
    header = f"def f(A: f32[N, {size}], C: Out[f32[N, {size}]], S: Out[f32[N]]):"
    text = "\n    ".join([header, *lines]).replace("SIZE", str(size))
    return lf.verify(lf.parse(text).unwrap()).unwrap()


def _nest(*body: str) -> list[str]:
    return ["for i in range(N):", "    for j in range(SIZE):", *(f"        {s}" for s in body)]


def _chain(length: int) -> tuple[list[str], list[str]]:
    names = ["A", *(f"T{n}" for n in range(1, length)), "C"]
    allocs = [f"{name} = empty(f32[N, SIZE])" for name in names[1:-1]]
    return allocs, [f"{names[n + 1]}[i, j] = {names[n]}[i, j] + {n}.5" for n in range(length)]


def chain_of_nests(length: int):
    allocs, stores = _chain(length)
    return _program([*allocs, *(line for store in stores for line in _nest(store))])


def chain_of_stores(length: int):
    allocs, stores = _chain(length)
    return _program([*allocs, *_nest(*stores)])


def chain_of_ifs(length: int):
    allocs, stores = _chain(length)
    return _program(
        [*allocs, *_nest(*(line for s in stores for line in ("if j < i:", f"    {s}")))]
    )


def many_reductions(length: int):
    lines = []
    for n in range(length // 2):
        lines += [f"R{n} = empty(f32[N])", "for i in range(N):", f"    R{n}[i] = 0.0"]
        lines += ["    for k in range(SIZE):", f"        R{n}[i] += A[i, k] * {n}.5"]
    return _program(lines)


STEPS = (
    lf.split("j#3", 8),
    lf.vectorize("j_i"),
    lf.parallel("i#3"),
    lf.reorder("j#4", "i#5"),
    lf.tile("i#7", "j#6", 4, 16),
    lf.compute_inline("T10"),
    lf.reverse_compute_inline("T13"),
    lf.compute_at("T19", "i#16"),
    lf.merge_loops("i#0", "i#1"),
    lf.cache_read("A", "i#0"),
    lf.shrink_buffers(),
    lf.hoist_ifs(),
    lf.simplify(),
    lf.remove_dead(),
)
GROWING = (
    (lf.inline_translate(), chain_of_stores),
    (lf.fuse_ifs(), chain_of_ifs),
    (lf.compute_at_reduction(), many_reductions),
)


def _step_times() -> list[float]:
    programs = [chain_of_nests(20)]
    return [seconds(lambda s=step: programs.append(s(programs[-1]).unwrap())) for step in STEPS]


def _time_on(rewrite: Callable, make: Callable, length: int) -> float:
    def change(program):
        assert rewrite(program).unwrap() != program, f"{rewrite} found nothing to do"

    return statistics.median(seconds(partial(change, make(length))) for _ in range(5))


def report() -> None:
    """Print the time of a step on 20 statements, and of three passes on 200 and on 2,000."""
    times = [time for _ in range(5) for time in _step_times()]
    middle, slowest = statistics.median(times) * 1e3, max(times) * 1e3
    print(f"A step on 20 statements: median {middle:.1f} ms, slowest {slowest:.1f} ms.\n")
    print("| ms | 200 statements | 2,000 statements | ratio |\n|---|--:|--:|--:|")
    for rewrite, make in GROWING:
        small, large = (_time_on(rewrite, make, length) for length in (200, 2000))
        print(f"| {rewrite} | {small * 1e3:.1f} | {large * 1e3:.1f} | {large / small:.1f} |")
