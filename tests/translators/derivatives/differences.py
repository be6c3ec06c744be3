"""Gradients by central differences, of programs that run as plain Python."""

from dataclasses import replace

import numpy as np

import loopfold as lf
from loopfold.adt import Const, Map, OpCall, Param, Store, Tensor, Var
from loopfold.testing import run_as_python


def slope_along(function, x, direction, step=1e-6):
    """The slope of a function of one array, or None at a kink or a jump."""
    low, middle, high = (float(function(x + n * step * direction)) for n in (-1, 0, 1))
    left, right = (middle - low) / step, (high - middle) / step
    is_smooth = abs(left - right) <= 1e-3 * (1 + abs(left)) and abs(middle) < 1e4
    return (left + right) / 2 if is_smooth else None


def check(program, arguments, wrt, of="loss", run=run_as_python):
    """Compare along a random direction for each input. How many of those slopes were not zero?"""
    derivative = lf.differentiate(program, of=of, wrt=wrt).unwrap()
    results, telling = run(derivative, arguments), 0
    for name, wanted in run_as_python(program, arguments).items():
        np.testing.assert_allclose(
            results[name], wanted, rtol=1e-9, atol=1e-12, err_msg=str(program)
        )
    added = [param.tensor.name for param in derivative.params[len(program.params) :]]
    for name, gradient in zip(wrt, added, strict=True):
        x = arguments[name]
        direction = np.random.default_rng(0).normal(size=np.shape(x))

        def value(x, name=name):
            return run_as_python(program, {**arguments, name: x})[of]

        if (slope := slope_along(value, x, direction)) is not None:
            found = np.sum(results[gradient] * direction)
            assert abs(found - slope) <= 1e-5 * (1 + abs(slope)), f"{name} of\n{program}"
            telling += abs(slope) > 1e-4
    return telling


def on(backend):
    """What runs a program as `run_as_python` does, under the automatic schedule."""

    def run(program, arguments):
        scheduled = lf.auto_schedule(backend)(program).unwrap()
        return lf.run(scheduled, arguments, backend).unwrap()

    return run


def with_loss(program):
    """A program that also adds up the sines of its float outputs."""
    loss = Tensor("loss", "f64")
    body = [*program.body, Store(loss, (), Const(0, "f64"))]
    for x in (p.tensor for p in program.params if p.mode != "in" and p.tensor.dtype == "f64"):
        at = tuple(Var(f"z{axis}") for axis in range(len(x.shape)))
        nest = Store(loss, (), loss[()] + OpCall("sin", (x[at] * 0.1,)))
        for var, size in zip(at, x.shape, strict=True):
            nest = Map(var, 0, size, "serial", [nest])
        body.append(nest)
    return replace(program, params=(*program.params, Param(loss, "out"))).with_body(body)
