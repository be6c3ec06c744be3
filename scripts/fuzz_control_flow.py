"""Compare `jit` with plain Python on generated functions with loops, branches and writes in place.

    python scripts/fuzz_control_flow.py --seconds 3600 --seed 1000

Function number N is drawn from seed N, and runs in a process of its own, so a crash or a hang is
a fault like any other. Each fault is printed, shrunk, and the run goes on. It ends with a tally.
"""

import argparse
import ast
import copy
import itertools
import os
import signal
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.timing import Unfinished, in_a_child
from tests.loopfold.jitting.against_python import Verdict, arguments_for, defined, judge, observed
from tests.loopfold.jitting.drawn_control_flow import Call, draw
from tests.loopfold.jitting.drawn_effects import compile_every_stretch, draw_with_effects

Case = tuple[str, list[Call]]
_JIT_SECONDS, _PYTHON_SECONDS = 60, 2


def verdict_on(case: Case) -> Verdict:
    def judged() -> Verdict:
        signal.setitimer(signal.ITIMER_PROF, _JIT_SECONDS)  # Processor time, whatever else runs.
        return judge(*case)

    try:
        return in_a_child(judged, 5 * _JIT_SECONDS)
    except Unfinished as why:
        return Verdict(fault=str(why))


def _python_errors(source: str, calls: list[Call]) -> set[str]:
    function = defined(source)
    runs = [observed(function, arguments_for(function, call)) for call in calls]
    return {type(run["the error"]).__name__ for run in runs} - {"NoneType"}


def _replacements(node: ast.AST) -> list[list[ast.AST]]:
    """What is smaller than a node, and may stand in its place."""
    match node:
        case ast.For() | ast.While() | ast.If():
            return [[], node.body, *[node.orelse] * bool(node.orelse)]
        case ast.stmt():
            return [[]]
        case ast.expr() if not isinstance(node, ast.Name | ast.Constant):
            parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
            return [[part] for part in parts if isinstance(part, ast.expr)] + [[ast.Constant(1)]]
    return []


def _edits(node: ast.AST) -> Iterator[None]:
    """Makes each edit in turn, and undoes it when asked for the next."""
    for name, old in ast.iter_fields(node):
        is_list = isinstance(old, list)
        children = old if is_list else [old]
        for at, child in enumerate(children):
            if isinstance(child, ast.AST):
                for new in _replacements(child):
                    if is_list or new:
                        setattr(node, name, old[:at] + new + old[at + 1 :] if is_list else new[0])
                        yield
                setattr(node, name, old)
                yield from _edits(child)


def _without_unused_parameters(tree: ast.Module) -> str:
    tree = copy.deepcopy(tree)
    for function in tree.body:
        if isinstance(function, ast.FunctionDef) and function.name == "f":
            used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
            function.args.args = [each for each in function.args.args if each.arg in used]
    return ast.unparse(tree) + "\n"


def _smaller(source: str, calls: list[Call]) -> list[Case]:
    fewer = [calls[:at] + calls[at + 1 :] for at in reversed(range(len(calls))) if len(calls) > 1]
    shorter = [
        [*calls[:at], replace(call, **{size: getattr(call, size) // 2}), *calls[at + 1 :]]
        for at, call in enumerate(calls)
        for size in "nm"
        if getattr(call, size) > 3
    ]
    tree = ast.parse(source)
    sources = dict.fromkeys(_without_unused_parameters(tree) for _ in _edits(tree))
    return [
        *((source, each) for each in fewer),
        *((each, calls) for each in sources),
        *((source, each) for each in shorter),
    ]


def shrunk(case: Case, is_alike: Callable[[Verdict], bool], seconds: float) -> Case:
    """A smaller case with a like verdict, on which Python still ends and has no new error."""

    def errors(case: Case) -> set[str]:
        try:
            return in_a_child(partial(_python_errors, *case), _PYTHON_SECONDS)
        except Unfinished:
            return {"unfinished"}

    deadline, allowed = time.monotonic() + seconds, errors(case) - {"unfinished"}
    candidates, at, failures = _smaller(*case), 0, 0
    while failures < len(candidates) and time.monotonic() < deadline:
        candidate = candidates[at % len(candidates)]
        if errors(candidate) <= allowed and is_alike(verdict_on(candidate)):
            case, candidates, failures = candidate, _smaller(*candidate), 0
        else:
            at, failures = at + 1, failures + 1
    return case


def _symptom(verdict: Verdict) -> list[str]:
    """The first words of a fault, such as "the error", or else the cause of a fall-back."""
    return verdict.fault.partition("[")[0].split()[:2] or [verdict.cause]


def show(seed: int, case: Case, verdict: Verdict, seconds: float) -> None:
    print(f"\nSeed {seed}: ", end="", flush=True)
    case = shrunk(case, lambda other: _symptom(other) == _symptom(verdict), seconds)
    (source, calls), again = case, verdict_on(case)
    print(f"{again.fault or again.fall_back or again.in_python or verdict}\n\n{source}")
    for call in calls:
        print(call)
    with np.printoptions(threshold=20):
        print(f"\nThe last arguments: {arguments_for(defined(source), calls[-1])}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1000, help="the first function's")
    parser.add_argument("--count", type=int, default=60, help="how many functions")
    parser.add_argument("--seconds", type=float, help="run for this long instead")
    parser.add_argument("--shrink", type=float, default=60, help="the most seconds for one case")
    parser.add_argument("--fall-backs", action="store_true", help="show one case of each cause")
    parser.add_argument("--effects", action="store_true", help="add effects, and so breaks")
    options, tally, causes = parser.parse_args(), Counter(), defaultdict(list)
    warnings.simplefilter("ignore")
    start, faults, times = time.monotonic(), [], Counter()
    if options.effects:
        compile_every_stretch(lambda name, value: mock.patch(name, value).start())
    for seed in itertools.count(options.seed):
        elapsed = time.monotonic() - start
        if elapsed >= options.seconds if options.seconds else tally["functions"] >= options.count:
            break
        case = (draw_with_effects if options.effects else draw)(seed)
        verdict = verdict_on(case)
        times[seed] = time.monotonic() - start - elapsed
        tally.update(functions=1, calls=len(case[1]), raised=verdict.raised)
        tally.update(warned=bool(verdict.fall_back))
        seeds = faults if verdict.fault else causes[verdict.cause]
        seeds.append(seed)
        if verdict.fault or (options.fall_backs and verdict.cause and len(seeds) == 1):
            show(seed, case, verdict, options.shrink)
    compiled, count = len(causes.pop("", [])), max(tally["functions"], 1)
    print(f"\n{tally['functions']} functions, from seed {options.seed}, in {elapsed:.0f} s")
    print(f"{tally['raised']} of {tally['calls']} calls raised in Python")
    print(f"{1 - tally['warned'] / count:.0%} of the functions gave no FallbackWarning")
    print(f"{compiled / count:.0%} ran wholly compiled on every call that raises nothing")
    for cause, seeds in sorted(causes.items(), key=lambda each: -len(each[1]))[:20]:
        print(f"{len(seeds):8} {cause} (seed {seeds[0]})")
    print("The slowest:", ", ".join(f"seed {n} in {s:.0f} s" for n, s in times.most_common(3)))
    if faults:
        sys.exit(f"These seeds differed from Python, or did not end: {faults}")
    print("None differed from Python")


if __name__ == "__main__":
    os.environ["LOOPFOLD_CACHE_DIR"] = ""  # The user's kernel cache is neither read nor filled.
    main()
