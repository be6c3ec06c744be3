"""What the tests of the loop rewrites ask of a result. The oracle is the text, run as Python."""

import ast
import textwrap
from random import Random

import numpy as np
from returns.result import Failure

import loopfold as lf
from loopfold.adt import Alloc, If, Map, Store
from loopfold.adt.refusal import accepted
from loopfold.testing import random_arguments
from loopfold.testing.oracle import PythonProgram
from loopfold.translators.analyses.sites import top_level, walk

JUDGES = ("python", "numpy", "llvm")


def parsed(text):
    return accepted(lf.parse(text)) if isinstance(text, str) else text


def nest(body):
    """A program of these statements, over parameters that most tests can share."""
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    params = "X: i64[N], A: InOut[i64[N + 8]], B: InOut[i64[N + 8]], M: InOut[i64[N + 8, N + 8]]"
    return parsed(f"def f({params}):\n{lines}")


def outputs_of(program, examples, judge):
    """The outputs for each example, from one compilation."""
    if judge == "python":
        text = PythonProgram(program)
        yield from (text.run(given) for given, _ in examples)
        return
    kernel = accepted(lf.build(program, judge))
    for given, expected in examples:
        arrays = {name: np.full_like(array, 77) for name, array in expected.items()}
        arrays |= {name: np.array(array) for name, array in given.items()}
        integers = {var.name: given[var.name] for var in program.integers}
        kernel(*(arrays[param.tensor.name] for param in program.params), **integers)
        yield arrays


def assert_same_outputs(before, after):
    """On whole numbers, where float sums are exact in any order."""
    random, oracle = Random(0), PythonProgram(before)
    drawn = [random_arguments(before, random, max_size=size) for size in (9, 9, 9, 5, 1)]
    examples = [(given, oracle.run(given, strict=True)) for given in drawn]
    for judge in JUDGES:
        for (_, expected), actual in zip(examples, outputs_of(after, examples, judge), strict=True):
            for name, values in expected.items():
                np.testing.assert_array_equal(actual[name], values, f"{name} on {judge}\n{after}")


def rewritten(text, *steps):
    """The program after steps that must succeed and keep its outputs."""
    before = parsed(text)
    after = accepted(lf.seq(*steps)(before))
    assert lf.parse(str(after)).unwrap() == after
    assert_same_outputs(before, after)
    return after


def refusal_of(text, *steps):
    """Why the last step is refused. A certain witness is checked against a run of the program."""
    before = accepted(lf.seq(*steps[:-1])(parsed(text)))
    result = steps[-1](before)
    assert isinstance(result, Failure), f"{steps[-1]} gave\n{result.unwrap()}"
    refusal = result.failure()
    if refusal.witness and refusal.witness.certain:
        assert_really_happens(refusal.witness, before)
    return refusal


def counts(program):
    statements = [site.statement for site in walk(*top_level(program))]
    kinds = {"loops": Map, "ifs": If, "stores": Store, "temporaries": Alloc}
    found = {name: sum(isinstance(s, kind) for s in statements) for name, kind in kinds.items()}
    return found | {"nests": sum(isinstance(statement, Map) for statement in program.body)}


def headers(program):
    """The loop and If lines of the text, in order."""
    lines = (line.strip() for line in str(program).splitlines())
    return [line[:-1] for line in lines if line.startswith(("for ", "if ", "else"))]


def assert_really_happens(witness, program):
    """Run the text with tensors that log each access, and find the witness's two, in its order."""
    log = []

    class Logged:
        def __init__(self, name):
            self.name = name

        def note(self, index, writes):
            element = index if isinstance(index, tuple) else (index,)
            if (self.name, element) == (witness.tensor, witness.element):
                log.append((writes, dict(names)))

        def __getitem__(self, index):
            self.note(index, False)
            return np.float64(1)

        def __setitem__(self, index, value):
            self.note(index, True)

    function = ast.parse(str(program)).body[0]
    tensors = {
        node.value.id
        for statement in function.body
        for node in ast.walk(statement)
        if isinstance(node, ast.Subscript)
    }
    names = {param.tensor.name: np.float64(1) for param in program.params}
    names |= {name: Logged(name) for name in tensors}
    names |= dict.fromkeys(["parallel", "vector", "unrolled"], range)
    names |= {"right_shift": np.right_shift, "bitwise_and": np.bitwise_and}
    names |= {"minimum": min, "maximum": max} | dict(witness.sizes)
    for statement in ast.walk(function):  # A temporary is one of the logging tensors already.
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("empty"))):
                statement.value = ast.Name(name, ast.Load())
    code = compile(ast.fix_missing_locations(ast.Module(function.body, [])), "<text>", "exec")
    with np.errstate(all="ignore"):
        exec(code, names)

    def times(touch):
        wanted = dict(touch.iteration).items()
        return [t for t, (w, at) in enumerate(log) if w == touch.writes and wanted <= at.items()]

    assert witness.first.writes or witness.second.writes
    assert min(times(witness.first)) < max(times(witness.second)), str(witness)
