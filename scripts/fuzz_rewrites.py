"""Apply random sequences of all the rewrites to random programs, and compare the results.

    python scripts/fuzz_rewrites.py --first 0 --count 10000 --backends python numpy llvm

Prints a reproducer for each failure and a tally of accepted steps. Exits with 1 if any failed.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from loopfold.translators.rewrites import REWRITES
from tests.translators.rewrites.sequences import JUDGES, check_sequence


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many sequences")
    parser.add_argument("--steps", type=int, default=4, help="the most steps in a sequence")
    parser.add_argument(
        "--backends",
        nargs="+",
        choices=JUDGES,
        default=JUDGES,
        help='what runs the rewritten program; "python" runs its text',
    )
    options = parser.parse_args()
    tally, failures, started = Counter(dict.fromkeys(REWRITES, 0)), 0, time.perf_counter()
    for done, seed in enumerate(range(options.first, options.first + options.count), 1):
        outcome = check_sequence(seed, options.backends, options.steps)
        tally.update(step.step.name for step in outcome.steps)
        if outcome.failure:
            failures += 1
            print(f"{outcome.failure}\n", flush=True)
        if done % 1000 == 0:
            print(f"{done} sequences, {failures} failures", file=sys.stderr, flush=True)
    for name, count in tally.most_common():
        print(f"{count:8} {name}")
    seconds = time.perf_counter() - started
    print(f"{options.count} sequences, {tally.total()} steps, {failures} failures, {seconds:.0f} s")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
