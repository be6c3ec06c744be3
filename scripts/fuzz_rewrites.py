"""Test the law on many generated sequences of rewrites, and on each rewrite in turn.

    python scripts/fuzz_rewrites.py --count 10000 --seed 1 --backends numpy llvm

Prints a tally of the steps that changed a program, or else a shrunk reproducer of a failure.
"""

import argparse
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, seed, settings

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from loopfold.translators.rewrites import REWRITES
from tests.translators.rewrites.sequences import BACKENDS, law


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=400, help="about how many sequences")
    parser.add_argument("--seconds", type=float, default=0, help="go on with more seeds so long")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=REWRITES,
        default=list(REWRITES),
        help="the rewrites that take turns to be in every sequence",
    )
    parser.add_argument("--steps", type=int, default=5, help="the most steps in a sequence")
    parser.add_argument(
        "--backends",
        nargs="*",
        choices=BACKENDS,
        default=BACKENDS,
        help="what runs the rewritten program, besides the oracle",
    )
    options, tally = parser.parse_args(), Counter()
    each = settings(
        max_examples=max(options.count // len(options.only), 1),
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    end = time.monotonic() + options.seconds
    for number in count(options.seed):
        for name in options.only:
            test = law(tally, including=name, most_steps=options.steps, backends=options.backends)
            seed(f"{name} {number}")(each(test))()
        if time.monotonic() >= end:
            break
        print(f"seed {number}: {tally.total()} steps so far", flush=True)
    for name, steps in tally.most_common():
        print(f"{steps:8} {name}")
    print(f"{tally.total()} steps changed a program, and none changed its results")


if __name__ == "__main__":
    main()
