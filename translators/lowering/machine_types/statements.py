"""A program whose tensors hold the parts of its complex numbers, and the bits of its f16.

    def f(Z: InOut[c64[N]]):        def f(Z: InOut[f32[N, 2]]):
        for i in vector(N):             for i in vector(N):
            Z[i] *= Z[i]                    part[()] = Z[i, 0] * Z[i, 0] - Z[i, 1] * Z[i, 1]
                                            part_1[()] = Z[i, 0] * Z[i, 1] + Z[i, 1] * Z[i, 0]
                                            Z[i, 0] = part[()]
                                            Z[i, 1] = part_1[()]

The parameters and the operands of Calls keep NumPy's layout. Any other complex tensor becomes two,
so that vectors of its parts need no shuffling.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from loopfold.adt import (
    Alloc,
    Call,
    Const,
    DType,
    Expr,
    Load,
    Map,
    OpCall,
    Program,
    Stmt,
    Store,
    Tensor,
    Var,
    index,
    postorder,
)
from loopfold.adt.expression_printer import always_evaluated
from loopfold.adt.nesting import allocated, statements_in, with_bodies, with_own_expressions
from loopfold.adt.tree import with_children
from loopfold.translators.analyses.accesses import reads
from loopfold.translators.analyses.dependences import stays_put
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.variables import defined_in
from loopfold.translators.lowering.machine_types.expressions import Parts, is_emulated, parts_of
from loopfold.translators.rewrites.editing.scopes import Names

DECLARED_TYPES = "declared_types"
"""The attribute by which a Call gets the types that its operands had."""


def in_machine_types(program: Program, *, has_half: bool) -> Program:
    """The same work on the same memory, with no complex type.

    An f16 is left only between an f32 and its bits, and there only if the processor `has_half`.
    """
    tensors = [param.tensor for param in program.params]
    tensors += allocated(statements_in(program.body))
    values = (node for node in postorder(program) if isinstance(node, OpCall | Const))
    if not any(is_emulated(each.dtype) for each in (*tensors, *values)):
        return program
    params = tuple(replace(param, tensor=_packed(param.tensor)) for param in program.params)
    body = _Lowering(program, has_half).block(program.body, ())
    return replace(program, params=params, body=body)  # type: ignore[arg-type]


def _packed(tensor: Tensor) -> Tensor:
    """A tensor's own memory, as one of its stored type."""
    if tensor.dtype.kind != "c":
        return replace(tensor, dtype=tensor.dtype.stored)
    strides = tensor.strides and (*(index.multiply(2, s) for s in tensor.strides), Const(1))
    return Tensor(tensor.name, tensor.dtype.real, (*tensor.shape, Const(2)), strides)


class _Lowering:
    def __init__(self, program: Program, has_half: bool) -> None:
        self._names, self._has_half = Names(program), has_half
        statements = list(statements_in(program.body))
        called = {t for s in statements if isinstance(s, Call) for t in (*s.inputs, *s.outputs)}
        self._planes = {
            t: [self._names.tensor(t.name + p, t.dtype.real, t.shape) for p in ("_real", "_imag")]
            for t in dict.fromkeys(allocated(statements))
            if t.dtype.kind == "c" and t not in called
        }

    def block(self, statements: Iterable[Stmt], unordered: Sequence[Var]) -> list[Stmt]:
        """Some statements, inside the loops whose iterations may run at once."""
        return [new for old in statements for new in self._statement(old, unordered)]

    def _statement(self, statement: Stmt, unordered: Sequence[Var]) -> Iterable[Stmt]:
        match statement:
            case Alloc(tensor, scope):
                return [Alloc(part, scope) for part in self._planes.get(tensor, [_packed(tensor)])]
            case Store(tensor) if tensor.dtype.kind == "c":
                return self._complex_store(statement, unordered)
            case Store(tensor, indices, value):
                return [
                    Store(_packed(tensor), tuple(map(self._single, indices)), self._single(value))
                ]
            case Call(function, inputs, outputs, attrs):
                declared = [tensor.dtype for tensor in (*inputs, *outputs)]
                if any(map(is_emulated, declared)):
                    attrs = (*attrs, (DECLARED_TYPES, tuple(map(str, declared))))
                inputs, outputs = (tuple(map(_packed, group)) for group in (inputs, outputs))
                return [Call(function, inputs, outputs, attrs)]
            case Map(var, kind=kind) if kind not in ("serial", "unrolled"):
                if _may_reduce_into_f16(statement):  # Its bits cannot be added up apart.
                    statement = statement.with_body(statement.body, "serial")
                unordered = (*unordered, var)
        own = with_own_expressions(statement, self._single)
        return [with_bodies(own, lambda body: self.block(body, unordered))]

    def _complex_store(self, store: Store, unordered: Sequence[Var]) -> Iterator[Stmt]:
        """Two stores, of which the first must not change what the second reads."""
        is_shared = any(stays_put(store.indices, var) for var in unordered)
        reduction = as_reduction(store) if is_shared else None
        values = self._parts(reduction.term if reduction else store.value)
        indices = tuple(map(self._single, store.indices))
        early = [*values] if store.tensor in reads(store) and not reduction else []
        early += [
            i for old, i in zip(store.indices, indices, strict=True) if store.tensor in reads(old)
        ]
        named, kept = {*early, *_needed_twice(values)}, dict[Expr, Expr]()
        for node in postorder(*indices, *values):
            kept[node] = with_children(node, [kept[child] for child in node.children()])
            if node in named:
                part = self._names.tensor("part", node.dtype)
                yield from (Alloc(part), Store(part, (), kept[node]))
                kept[node] = part[()]
        targets = self._stored(Load(store.tensor, tuple(kept[i] for i in indices)))
        for target, value in zip(targets, map(kept.__getitem__, values), strict=True):
            yield Store(target.tensor, target.indices, target + value if reduction else value)

    def _stored(self, element: Load) -> tuple[Load, ...]:
        tensor, indices = element.tensor, element.indices
        if tensor in self._planes:
            return tuple(Load(plane, indices) for plane in self._planes[tensor])
        places = [(Const(0),), (Const(1),)] if tensor.dtype.kind == "c" else [()]
        return tuple(Load(_packed(tensor), (*indices, *place)) for place in places)

    def _parts(self, expression: Expr) -> Parts:
        return parts_of(expression, self._stored, self._has_half)

    def _single(self, expression: Expr) -> Expr:
        (only,) = self._parts(expression)
        return only


def _may_reduce_into_f16(loop: Map) -> bool:
    return any(
        isinstance(store, Store)
        and store.tensor.dtype is DType.F16
        and store.tensor not in defined_in(loop)
        and stays_put(store.indices, loop.var)
        for store in statements_in(loop.body)
    )


def _needed_twice(roots: Parts) -> set[Expr]:
    """The floats that must have statements of their own, for none to be computed twice.

    What lies in an arm of a lazy operator stays there.
    """

    def below(node: Expr) -> Sequence[Expr]:
        return () if isinstance(node, Load) else always_evaluated(node)

    users: dict[Expr, set[Expr | int]] = {}
    for number, root in enumerate(roots):
        users.setdefault(root, set()).add(number)
    named: set[Expr] = set()
    for node in reversed(list(postorder(*roots, below=below))):
        if len(users[node]) > 1 and isinstance(node, OpCall) and node.dtype.kind == "f":
            named.add(node)
        for child in below(node):
            users.setdefault(child, set()).update([node] if node in named else users[node])
    return named
