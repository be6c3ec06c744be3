"""The "numpy" backend: a program evaluated with an array library's own operations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopfold.adt import (
    OPERATORS,
    Alloc,
    Call,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Store,
    Tensor,
    Var,
)
from loopfold.backends.calls import run_call
from loopfold.backends.kernel import Kernel
from loopfold.translators.analyses.variables import sizes_of


def compile_program(program: Program, xp: Any = np) -> Kernel:
    """A kernel that evaluates a verified program."""

    def unchecked(arrays: Sequence[Any], sizes: Sequence[int]) -> None:
        env: dict[Any, Any] = dict(zip(sizes_of(program), map(np.int64, sizes), strict=True))
        for p, a in zip(program.params, arrays, strict=True):
            env[p.tensor] = np.asarray(a, p.tensor.dtype.numpy)
        with np.errstate(all="ignore"):
            _block(program.body, env)

    return Kernel(program, str(program), unchecked)


def _at(tensor: Tensor, indices: Any, env: Any) -> Any:
    at = tuple(map(int, indices))
    if not all(0 <= i < n for i, n in zip(at, env[tensor].shape, strict=True)):
        raise IndexError(f"{tensor.name}{list(at)} lies outside {tensor}")
    return at


def _value(root: Expr, env: Any) -> Any:
    known: dict[Any, Any] = {}
    stack = [root]
    while stack:
        node = stack[-1]
        needs = node.children()
        lazy = isinstance(node, OpCall) and OPERATORS[node.op].lazy
        if lazy and isinstance(node, OpCall):
            first = known.get(needs[0])
            if first is None:
                needs = needs[:1]
            elif node.op == "select":
                needs = (needs[1 if first else 2],)
            else:
                needs = (needs[int(bool(first) == (node.op == "and"))],)
        if missing := [n for n in needs if n not in known]:
            stack += missing
            continue
        args = [known[n] for n in needs]
        match stack.pop():
            case Const(value, dtype):
                known[node] = dtype.numpy.type(value)
            case Var():
                known[node] = env[node]
            case Load(tensor):
                known[node] = env[tensor][_at(tensor, args, env)]
            case OpCall(op):
                known[node] = args[0] if lazy else OPERATORS[op].function(*args)
    return known[root]


def _block(statements: Any, env: Any) -> None:
    for statement in statements:
        match statement:
            case Store(tensor, indices, value):
                env[tensor][_at(tensor, [_value(i, env) for i in indices], env)] = _value(
                    value, env
                )
            case Map(var, start, stop, _, body):
                for step in np.arange(_value(start, env), _value(stop, env)):
                    env[var] = step
                    _block(body, env)
            case If(cond, then, otherwise):
                _block(then if _value(cond, env) else otherwise, env)
            case Alloc(tensor):
                shape = [max(int(_value(size, env)), 0) for size in tensor.shape]
                env[tensor] = np.zeros(shape, tensor.dtype.numpy)
            case Call(_, inputs, outputs):
                run_call(statement, [env[t] for t in inputs], [env[t] for t in outputs])
