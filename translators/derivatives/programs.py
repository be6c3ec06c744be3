"""The derivative of a whole program."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Const,
    Map,
    Param,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
)
from loopfold.adt.nesting import with_bodies
from loopfold.adt.refusal import accepted, refusing
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.sites import known_facts
from loopfold.translators.analyses.variables import replaced
from loopfold.translators.analyses.verify import verify
from loopfold.translators.derivatives.activity import NoDerivative, active_tensors, stores_and_calls
from loopfold.translators.derivatives.extremes import with_plain_extremes
from loopfold.translators.derivatives.gathers import gathered
from loopfold.translators.derivatives.nests import Builder, needed
from loopfold.translators.derivatives.sweeps import Reverse
from loopfold.translators.rewrites import inline_translate


@refusing
def differentiate(program: Program, of: str, wrt: Sequence[str]) -> Program:
    """A program that also gives the gradient of one of its outputs, as `W_grad` for each `W`.

    `of` names an output that is one real number, and `wrt` names inputs of floats. For an `InOut`,
    the gradient is with respect to what it holds at the start. The other outputs are as before.

    >>> p = lf.parse('''
    ... def f(W: f32[N], loss: Out[f32]):
    ...     loss[()] = 0.0
    ...     for i in range(N):
    ...         loss[()] += 3.0 * W[i]
    ... ''').unwrap()
    >>> print(lf.differentiate(p, of="loss", wrt=("W",)).unwrap())
    def f(W: f32[N], loss: Out[f32], W_grad: Out[f32[N]]):
        loss[()] = 0.0
        for i in range(N):
            loss[()] += 3.0 * W[i]
        d_loss = empty(f32)
        d_loss[()] = 1.0
        for p0 in range(N):
            W_grad[p0] = d_loss[()] * 3.0

    It refuses a call or an operator that has no derivative, if the result depends on `wrt` through
    it. The refusal's line is that of the printed program.
    """
    try:
        accepted(verify(program))
        result = _parameter(program, of, "in", "an input")
        if result.shape:
            raise Refused(f"{of} must be one number, and it is {result}")
        names, build = [wrt] if isinstance(wrt, str) else wrt, Builder(program)
        inputs = dict.fromkeys(_parameter(program, name, "out", "an output") for name in names)
        gradients = {x: build.like(x, f"{x.name}_grad") for x in inputs}
        outputs = (Param(gradient, "out") for gradient in gradients.values())
        wider = replace(program, params=(*program.params, *outputs), history=())
        return accepted(verify(with_gradients(wider, result, gradients, build)))
    except Refused as refused:
        line = _line_of(refused.statement, program) if isinstance(refused, NoDerivative) else None
        raise Refused(replace(refused.refusal, step="differentiate", line=line)) from None


def _parameter(program: Program, name: str, wrong_mode: str, role: str) -> Tensor:
    params = {param.tensor.name: param for param in program.params}
    if not isinstance(name, str) or name not in params:
        raise Refused(f"there is no parameter {name!r}; choose from {', '.join(params)}")
    if params[name].mode == wrong_mode:
        raise Refused(f"{name} is only {role}")
    if (tensor := params[name].tensor).dtype.kind != "f":
        raise Refused(f"{name} has the type {tensor.dtype}, and only real floats have derivatives")
    return tensor


def _line_of(statement: Stmt, program: Program) -> int | None:
    """Where the printed program has a statement, of all those that start as it does."""

    def start(text: str) -> str:
        return re.split(r" \S?= ", text.splitlines()[-1].strip())[0]

    own, lines = start(str(statement)), enumerate(str(program).splitlines(), 1)
    alike = (s for s in stores_and_calls(program.body) if start(str(s)) == own)
    pairs = zip(alike, (n for n, line in lines if line and start(line) == own), strict=False)
    return next((number for each, number in pairs if each is statement), None)


def with_gradients(
    program: Program, of: Tensor, gradients: Mapping[Tensor, Tensor], build: Builder
) -> Program:
    """A program that goes on to fill some of its outputs with the gradients of others' inputs."""
    active_tensors(program.body, of, gradients)  # A refusal names a statement as it was written.
    # Without their locals, more loops have adjoints that can be gathered.
    plain = inline_translate.change(program.with_body(_unscheduled(program.body, build)))
    body, facts = list(plain.body), known_facts(program)
    active = sorted(active_tensors(body, of, gradients), key=lambda tensor: tensor.name)
    adjoints = {x: gradients.get(x) or build.like(x, f"d_{x.name}") for x in active}
    body = with_plain_extremes(body, adjoints, build, facts)
    reverse = Reverse(body, of, adjoints, build)
    outputs = [param.tensor for param in program.params if param.mode != "in"]
    forward, backward = reverse.statements(body, outputs, facts)

    start = [build.zeros(gradient)[-1] for gradient in gradients.values()]
    for x in (p.tensor for p in program.params if p.tensor in adjoints.keys() - gradients):
        start += build.zeros(adjoints[x])
    if of in adjoints:
        start.append(Store(adjoints[of], (), Const(1, of.dtype)))
    # The backward sweep puts old values back, which it must not do to the outputs.
    for x in (x for x in outputs if x in writes(Body(backward)) - {*adjoints.values()}):
        own = build.like(x, f"{x.name}_own")
        start += build.copy(own, x)
        backward = list(replaced(Body(backward), {x: own}).statements)
    both = needed([*forward, *start, *backward], outputs)
    return program.with_body(gathered(both, {*adjoints.values(), *gradients.values()}, build))


def _unscheduled(body: Sequence[Stmt], build: Builder) -> list[Stmt]:
    """The same meaning in serial loops, with a name of its own for each temporary."""

    def plain(statement: Stmt) -> Stmt:
        inner = with_bodies(statement, lambda each: _unscheduled(each, build))
        if isinstance(inner, Alloc):
            return Alloc(inner.tensor)
        return inner.with_body(inner.body, "serial") if isinstance(inner, Map) else inner

    return [plain(s) for s in build.opened(list(body)) if not isinstance(s, Barrier)]
