"""The law as a property: generated sequences of all the rewrites, on generated programs."""

import inspect
from functools import partial
from itertools import pairwise
from random import Random

import numpy as np
from hypothesis import assume, given, note
from hypothesis import strategies as st
from returns.result import Failure

from loopfold.adt import Alloc, Call, Map, OpCall, Store, transform
from loopfold.adt.statements import GPU_AXES
from loopfold.testing import assert_equivalent, programs, random_arguments, random_program
from loopfold.testing.oracle import PythonProgram
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.sites import name_of, siblings, top_level, walk
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.rewrites import REWRITES
from tests.translators.rewrites.awkward_programs import awkward_program
from tests.translators.rewrites.checks import outputs_of, parsed
from tests.translators.rewrites.stencil_programs import pipeline_program, time_stepping_program

BACKENDS = ("numpy", "llvm")
_AIMS = 4  # How often a rewrite is aimed at a program before another is taken.
# What a rewrite is usually there to prepare for.
_SEQUELS = {
    "shift": ["merge_loops"],
    "skew": ["tile", "reorder"],
    "slide": ["slide", "parallel", "partition"],
    "fuse": ["compute_at", "parallel", "slide"],
    "invert_scatter": ["parallel", "reorder"],
    "split_scan": ["parallel", "split_scan"],
    "specialize": ["split", "simplify"],
}


def subjects(including=None):
    """Programs of array code, and awkward ones. Those of `programs` shrink the furthest.

    Hypothesis begins with the simplest that it can draw, so a short run needs the seeded ones too.
    """
    seeded = st.integers(0, 2**32).map(Random)
    array_code = seeded.map(partial(random_program, max_stages=3))
    pipelines, in_time = seeded.map(pipeline_program), seeded.map(time_stepping_program)
    usual = programs(max_stages=3) | array_code | seeded.map(awkward_program) | pipelines
    special = {
        "expand_call": seeded.map(product_program),
        "double_buffer": seeded.map(stepping_program),
        "invert_scatter": seeded.map(scatter_program),
        "split_scan": seeded.map(scan_program),
        "slide": pipelines,
        **dict.fromkeys(
            ["shift", "skew"], st.booleans().flatmap(lambda b: usual if b else in_time)
        ),
    }
    return special.get(including, usual)


def product_program(random):
    """A product of vectors, matrices or batches of them, perhaps in a loop, and a reader of it."""
    batch = random.choice([[], [], ["2"], ["N", "2"]])
    rows, columns = (random.choice([[], [size]]) if not batch else [size] for size in ("N", "3"))
    others = random.choice([batch, batch[1:], ["1"] * len(batch)])
    dtype = random.choice(["i32", "i64"])
    a, b, c = (
        f"{dtype}[{', '.join(shape)}]" if shape else dtype
        for shape in ([*batch, *rows, "K"], [*others, "K", *columns], [*batch, *rows, *columns])
    )
    lines = [f"T = empty({c})", 'call("matmul", [A, B], [T])', 'call("add", [T, T], [C])']
    if random.random() < 0.5:
        lines = ["for t in range(2):", *(f"    {line}" for line in lines)]
    return parsed("\n    ".join([f"def f(A: {a}, B: {b}, C: Out[{c}]):", *lines]))


def stepping_program(random):
    """Steps that overwrite a box of a tensor, and use the tensor before and after that."""
    rows, columns = (random.choice([("0", "3"), ("1", "3"), ("1", "2"), ("2", "2")]) for _ in "ij")
    uses = ["U[0, 1] += U[2, 2]", "S[()] += U[1, 1] - U[0, 0]", "U[1, 1] = S[()]", "pass"]
    shift, value = random.randint(0, 1), random.choice(["S[()]", "2 * U[{0}] + i - j", "X[j, i]"])
    at = f"i + {shift}, j"
    header = random.choice(["for t in range(N)", "for t in range(3, N)", "while c[()] < N"])
    return parsed(f"""
def f(X: i64[3, 3], Y: i64[N], U: InOut[i64[4, 3]], S: InOut[i64]):
    c = empty(i64)
    c[()] = 0
    {header}:
        {random.choice(uses)}
        for j in range({", ".join(columns)}):
            for i in range({", ".join(rows)}):
                U[{at}] = {value.format(at)}
        {random.choice(uses)}
        c[()] += 1
""")


def scatter_program(random):
    """Stores at places that the data picks, with guards, rows, and loads that may forbid a sort."""
    row = random.choice(["I[i] % 3", "(I[i] + i) % 3", "i // 2 % 3", "(I[i] + j) % 3"])
    column = random.choice(["j", "j", "I[i] // 3 % 2", "(i + j) % 2", "1"])
    old = random.choice(["0", "0", *[f"T[{row}, {column}]"] * 3, f"T[{row}, 0]", "T[1, 1]"])
    guards = ["True", "True", "I[i] > 0", "i % 3 > 0", "T[0, 0] > 0", "X[i, 1] < 2"]
    return parsed(f"""
def f(I: i64[N], X: i64[N, 2], T: InOut[i64[3, 2]]):
    for i in range({random.randint(0, 2)}, N):
        if {random.choice(guards)}:
            for j in range({random.choice(["2", "2", "i % 3", "minimum(I[i], 2)"])}):
                if {random.choice([*guards[:4], "X[i, j] > 0"])}:
                    T[{row}, {column}] = 2 * {old} + X[i, j]
""")


def scan_program(random):
    """A running value that is read before and after its update, which may feed on the output."""
    term = random.choice(["X[i, j]", "t[()]", "t[()]", "X[i, j] + C[i]", "i - j"])
    update = random.choice(["+= {}", "-= {}", "^= {}", "= maximum({}, S[1])", "= {}"]).format(term)
    return parsed(f"""
def f(X: i64[N, 3], C: InOut[i64[N]], S: InOut[i64[2]]):
    for i in range({random.randint(0, 2)}, N):
        t = empty(i64)
        t[()] = {random.choice(["1", "X[i, 0]", "X[i, 2]", "S[1]"])}
        {random.choice(["C[i] = S[1]", "pass", "C[0] += S[1]"])}
        for j in range({random.choice(["3", "i % 3"])}):
            t[()] += X[i, j]
            if {random.choice(["True", "X[i, j] > 0", "t[()] > 0", "S[1] < 3"])}:
                S[1] {update}
            C[i] += S[1]
""")


def law(tally, *, including=None, most_steps=4, backends=BACKENDS):
    """A Hypothesis test of the law, which counts in `tally` each step that changed a program.

    A sequence counts as an example only if it changes the program, with the step `including` if
    that is given. So a rewrite that refuses everything, or changes nothing, fails the test.
    """
    steps = st.tuples(st.sampled_from(list(REWRITES)), st.integers(0, 2**16))

    @given(
        subjects(including), st.lists(steps, min_size=1, max_size=3 * most_steps), st.integers(0, 1)
    )
    def holds(program, plan, place):
        note(f"p = lf.parse('''\n{program}''').unwrap()")
        if including:
            aim = plan[0][1]
            sequel = (
                [(Random(aim).choice(_SEQUELS[including]), aim)] if including in _SEQUELS else []
            )
            plan = [*plan[:place], (including, aim), *sequel, *plan[place:]]
        stages = [program]
        for name, seed in plan:
            if len(stages) <= most_steps:
                stages += _changed(stages[-1], name, Random(seed))
            assume(name != including or including in _names(stages[-1]))
        assume(len(stages) > 1)
        before, after = (transform(stages[end], _unfused) for end in (0, -1))
        assert_equivalent(before, after, examples=4, max_size=11)
        _assert_backends_agree(stages[-1], backends)
        tally.update(_names(stages[-1]))

    return holds


def _names(program):
    return [step.name for step in program.history]


def _changed(program, name, random):
    """The program after the rewrite, or nothing if that is refused or idle wherever it is aimed."""
    aimed = [random_step(program, random, name) for _ in range(_AIMS)]
    for step in dict.fromkeys(filter(None, aimed)):
        note(f"p = lf.{step!r}(p).value_or(p)")
        result = step(program)
        if isinstance(result, Failure):
            assert not _is_malformed(result.failure()), result.failure()
        elif result.unwrap() != program:
            return [result.unwrap()]
    return []


def _unfused(node):
    """The law lets `fuse_multiply_add` drop a product's rounding, so that is put back."""
    match node:
        case OpCall("fma", (a, b, c)):
            return c + a * b
        case OpCall("unordered", (value,)):
            return value
    return None


def _assert_backends_agree(program, backends):
    """On whole numbers, where a generated program's float sums are exact in any order."""
    random, oracle = Random(0), PythonProgram(program)
    drawn = [random_arguments(program, random, max_size=size) for size in (9, 3)]
    examples = [(arguments, oracle.run(arguments)) for arguments in drawn]
    for backend in backends:
        outputs = outputs_of(program, examples, backend)
        for (arguments, expected), actual in zip(examples, outputs, strict=True):
            for name, values in expected.items():
                np.testing.assert_array_equal(actual[name], values, f"{backend} on {arguments}")


def _is_malformed(refusal):
    """Whether a refusal shows a fault in the rewrite: a pass that fails, or a muddle of names."""
    muddles = ("is not defined where", "is defined again", "is used as if", "does not take")
    return refusal.step.endswith("()") or any(muddle in refusal.reason for muddle in muddles)


def random_step(program, random, name=None):
    """One of the registry's rewrites, aimed at things that the program has."""
    name = name or random.choice(list(REWRITES))
    sites = list(walk(*top_level(program)))
    loops = [site for site in sites if isinstance(site.statement, Map)]
    try:
        return REWRITES[name](*_arguments(name, program, sites, loops, random))
    except IndexError:  # There was nothing to choose from.
        return None


def _arguments(name, program, sites, loops, random):
    def named(*chosen):
        return [name_of(program, site) for site in chosen]

    nested = [(a, b) for a in loops for b in loops if a is not b and a.encloses(b)]
    factors = [random.choice([1, 2, 2, 3, 4, 8]) for _ in range(2)]
    match name:
        case "reorder":
            innermost = random.choice(nested)[1]
            chain = [site for site in loops if site.encloses(innermost)]
            chosen = random.sample(chain, random.randint(2, len(chain)))
            return named(*(chosen[::-1] if chosen == chain else chosen))
        case "fuse":
            return named(
                *random.choice([p for p in nested if len(p[1].loops) == len(p[0].loops) + 1])
            )
        case "tile":
            return [*named(*random.choice(nested)), *factors]
        case "merge_loops" if random.random() < 0.6:
            pairs = [(a, b) for a in loops for b in loops if a.path < b.path]
            return named(*random.choice([(a, b) for a, b in pairs if a.path[:-1] == b.path[:-1]]))
        case "merge_loops":
            return []
        case "permute_axes":
            alloc = random.choice([site for site in sites if isinstance(site.statement, Alloc)])
            rank = len(alloc.statement.tensor.shape)
            return [*named(alloc), *random.sample(range(rank), rank)]
        case "shift":
            return [*named(random.choice(loops)), random.choice([-3, -1, 1, 1, 2, 2, 5])]
        case "skew":
            return [*named(*random.choice(nested)[::-1]), random.choice([-1, 1, 1, 2, 2, 3])]
        case "slide":
            allocs = [site.statement for site in sites if isinstance(site.statement, Alloc)]
            pairs = [(a, s) for a in allocs for s in loops if a.tensor in _only_read(s.statement)]
            alloc, loop = random.choice(pairs)
            return [alloc.tensor.name, *named(loop)]
        case "swap":
            listed = siblings(program, random.choice(sites))
            work = [site for site in listed if not isinstance(site.statement, Alloc)]
            pair = random.choice(list(pairwise(work)))
            parts = (
                [s for s in walk(site) if isinstance(s.statement, Map | Store)] for site in pair
            )
            return named(*map(random.choice, parts))
        case "specialize":
            a, b = (random.choice(sizes_of(program)).name for _ in "ab")
            forms = ["{} % 4 == 0", "{} % 2 == 0", "{} > 3", "{} == 4", "{} <= {}", "{} * {} < 20"]
            return [random.choice(forms).format(a, b)]
        case "rename":
            old = random.choice([s for s in sites if isinstance(s.statement, Map | Alloc)])
            return [*named(old), random.choice(["i", "j", "k", "t", "T", "A", "N", "row", "spare"])]
        case "double_buffer":
            return named(
                random.choice([s for s in sites if isinstance(s.statement, Store) and s.loops])
            )
        case "expand_call":
            return named(random.choice([s for s in sites if isinstance(s.statement, Call)]))
        case "fission":
            loop = random.choice(loops)
            stores = [site for site in walk(loop) if isinstance(site.statement, Store)]
            return named(loop, random.choice(stores[:-1]))
    parameters = inspect.signature(REWRITES[name]).parameters.values()
    loop = random.choice(loops) if parameters else None
    arguments = []
    for parameter in parameters:
        if parameter.default is not parameter.empty and random.random() < 0.3:
            break
        if parameter.annotation is int:
            arguments.append(factors[0])
        elif parameter.name == "axis":
            arguments.append(random.choice(GPU_AXES))
        elif parameter.name == "loop":
            arguments += named(loop)
        else:
            arguments.append(_tensor_near(loop, program, sites, random))
    return arguments


def _only_read(statement):
    return reads(statement) - writes(statement)


def _tensor_near(loop, program, sites, random):
    stores = [site for site in sites if isinstance(site.statement, Store)]
    if random.random() < 0.15:
        return name_of(program, random.choice(stores))
    pools = [
        sorted(tensor.name for tensor in reads(loop.statement)),
        [site.statement.tensor.name for site in stores],
        [site.statement.tensor.name for site in sites if isinstance(site.statement, Alloc)],
    ]
    return random.choice(random.choice([pool for pool in pools if pool]))
