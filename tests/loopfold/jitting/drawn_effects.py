"""Puts effects among the statements of a drawn function, so that their order and count show."""

import ast
import random
from dataclasses import asdict

import numpy as np

from tests.loopfold.jitting.drawn_control_flow import Call, draw

_EFFECTS = (
    "log.count += 1",
    "log.count = log.count * 3 % 1009 + {tag}",
    "log.events.append({tag})",
    "log.write({tag})",
    "log.write({tag}, {array})",
    "log.write({tag}, {array} * 2 + 1, log.count)",
    "{array}[:] = {array} * 2 - log.draw({tag})",
)


class Log:
    def __init__(self):
        self.count, self.events, self.rng = 0, [], np.random.default_rng(0)

    def write(self, *values):
        # All of a large array, at each step of a long loop, would keep plain Python for minutes.
        samples = (np.ravel(value)[:: np.size(value) // 1000 + 1].tolist() for value in values)
        self.events.append(repr([*map(np.shape, values), *samples]))

    def draw(self, tag):
        self.events.append(tag)
        return int(self.rng.integers(5))

    def __repr__(self):
        return repr((self.count, self.events))

    def __eq__(self, other):
        return repr(self) == repr(other)


class LoggedCall(Call):
    def arguments(self):
        return super().arguments() | {"log": Log()}


def draw_with_effects(seed):
    (source, calls), rng = draw(seed), random.Random(seed)
    tree = ast.parse(source)
    (function,) = (node for node in tree.body if getattr(node, "name", "") == "f")
    arrays = [each.arg for each in function.args.args if each.arg in "xyzA"] or ["np.ones(3)"]
    function.args.args.append(ast.arg("log"))
    parts = (getattr(node, name, 0) for node in ast.walk(function) for name in ("body", "orelse"))
    blocks = [part for part in parts if part and type(part) is list]
    for tag in range(rng.randint(1, 4)):
        block, text = rng.choice(blocks), rng.choice(_EFFECTS)
        first = sum(isinstance(statement, ast.Nonlocal) for statement in block)
        (effect,) = ast.parse(text.format(tag=tag, array=rng.choice(arrays))).body
        block.insert(rng.randint(first, max(len(block) - 1, first)), effect)
    return ast.unparse(tree) + "\n", [LoggedCall(**asdict(call)) for call in calls]


def compile_every_stretch(patch):
    """The drawn arrays are small, and few stretches on them would repay a kernel."""
    patch("loopfold.jitting.breaks.stretches.is_worth_a_call", lambda *_: True)
