"""Random sequences of all the rewrites, judged by running the original text as plain Python."""

import inspect
import traceback
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import numpy as np
from returns.result import Success

from loopfold.adt import Alloc, Map, Store
from loopfold.adt.statements import GPU_AXES
from loopfold.testing import random_arguments, random_program
from loopfold.testing.oracle import PythonProgram
from loopfold.translators.analyses.accesses import reads
from loopfold.translators.analyses.sites import name_of, top_level, walk
from loopfold.translators.rewrites import REWRITES
from tests.translators.rewrites.awkward_programs import awkward_program
from tests.translators.rewrites.checks import JUDGES, outputs_of

# Neighbouring seeds share a program, and so its parsing, its analysis and its expected outputs.
SEEDS_A_PROGRAM = 10


@dataclass(frozen=True)
class Outcome:
    """The steps that were accepted and changed the program, and what went wrong, if anything."""

    steps: list
    failure: str | None = None


@lru_cache(maxsize=64)
def _case(number):
    random = Random(number)
    program = awkward_program(random) if number % 3 == 2 else random_program(random, max_stages=3)
    examples = [random_arguments(program, random, max_size=size) for size in (6, 3)]
    oracle = PythonProgram(program)
    return program, [(given, oracle.run(given, strict=True)) for given in examples]


def first_change(name):
    """The first random sequence that begins with this rewrite changing a program."""
    for number in range(400):
        outcome = check_sequence(number * SEEDS_A_PROGRAM, most_steps=2, first=name)
        if outcome.steps or outcome.failure:
            return outcome
    return Outcome([], f"{name} never changed a program")


def check_sequence(seed, judges=JUDGES, most_steps=4, first=None):
    original, examples = _case(seed // SEEDS_A_PROGRAM)
    random, program, steps = Random(seed), original, []
    wanted = random.randint(min(2, most_steps), most_steps)
    for _ in range(4 * wanted):
        step = random_step(program, random, None if steps else first)
        if step is None:
            continue
        try:
            result = step(program)
        except Exception:
            return Outcome(steps, _report(seed, program, [step], traceback.format_exc()))
        if not isinstance(result, Success):
            if _is_malformed(result.failure()):
                return Outcome(steps, _report(seed, program, [step], result.failure()))
        elif result.unwrap() != program:
            program, steps = result.unwrap(), [*steps, step]
            if len(steps) == wanted:
                break
    if not steps or _difference(program, examples, judges) is None:
        return Outcome(steps)
    return Outcome(steps, _first_bad_step(seed, original, steps, examples, judges))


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


def _difference(program, examples, judges):
    for judge in judges:
        outputs = outputs_of(program, examples, judge)
        for given, expected in examples:
            try:
                actual = next(outputs)
            except Exception as error:
                return f"on {judge}: {error!r}\ngiven {given}"
            for name, values in expected.items():
                if not np.array_equal(actual[name], values, equal_nan=True):
                    return f"on {judge}: {name} is {actual[name]}, not {values}\ngiven {given}"
    return None


def _first_bad_step(seed, program, steps, examples, judges):
    """A report on the one step after which the outputs first differ."""
    if difference := _difference(program, examples, judges):
        return _report(seed, program, [], difference)
    for step in steps:
        before, program = program, step(program).unwrap()
        if difference := _difference(program, examples, judges):
            return _report(seed, before, [step], f"{difference}\nafter:\n{program}")
    return _report(seed, program, [], "the outputs differed once, and then did not")


def _report(seed, program, steps, problem):
    lines = [f"# seed {seed}", f"p = lf.parse('''\n{program}''').unwrap()"]
    lines += [f"p = lf.{step!r}(p).unwrap()" for step in steps]
    return "\n".join([*lines, *(f"# {line}" for line in str(problem).splitlines())])
