"""Expressions as instructions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, assert_never

from loopfold.adt import Const, Expr, Load, OpCall, Tensor, Var
from loopfold.backends.llvm import accesses
from loopfold.backends.llvm.accesses import SCALAR, Buffer, Lanes
from loopfold.backends.llvm.builder import Function, Value, constant
from loopfold.backends.llvm.interleaving import load_pairs
from loopfold.backends.llvm.library import call_library
from loopfold.backends.llvm.linear import ZERO, Linear, Operand, apply_linear, as_linear
from loopfold.backends.llvm.operators import apply
from loopfold.translators.lowering.lazy_branches import Plan, as_guarded_load, plan_evaluation
from loopfold.translators.lowering.roundings import is_by_libm
from loopfold.translators.lowering.work import LIBRARY_FUNCTIONS


class Layout(NamedTuple):
    """A tensor's memory, and its shape and strides as they were when it came into scope."""

    buffer: Buffer
    shape: tuple[Linear, ...]
    strides: tuple[Linear, ...]


class Scope(NamedTuple):
    """What a statement can see, and the lanes that run it."""

    f: Function
    variables: Mapping[Var, Linear]
    tensors: Mapping[Tensor, Layout]
    lanes: Lanes = SCALAR

    def binding(self, var: Var, value: Linear) -> "Scope":
        """The scope inside a loop."""
        return self._replace(variables={**self.variables, var: value})

    def holding(self, tensor: Tensor, buffer: Buffer) -> "Scope":
        """The scope with one more tensor."""
        shape = self.sizes(tensor.shape)
        if tensor.strides is not None:
            strides = self.sizes(tensor.strides)
        else:
            backwards = [Linear({}, buffer.lanes.width)]
            for size in reversed(shape):
                backwards.append(_as_size(self.apply("multiply", [backwards[-1], size])))
            strides = tuple(reversed(backwards[:-1]))
        return self._replace(tensors={**self.tensors, tensor: Layout(buffer, shape, strides)})

    def evaluate(self, *roots: Expr) -> list[Operand]:
        """The values of some expressions. What they share is computed once."""
        plan = plan_evaluation(roots)
        known: dict[Expr, Operand] = {}
        self._evaluate(plan.always, plan, known)
        return [known[root] for root in roots]

    def compute(self, expression: Expr) -> Value:
        """The value of one expression."""
        return self.value(*self.evaluate(expression))

    def sizes(self, expressions: Sequence[Expr]) -> tuple[Linear, ...]:
        """The values of i64 expressions that are the same in every lane."""
        return tuple(map(_as_size, self.evaluate(*expressions)))

    def value(self, operand: Operand) -> Value:
        """An operand as an instruction can take it."""
        return operand.value(self.f, self.lanes.width) if isinstance(operand, Linear) else operand

    def apply(self, op: str, operands: Sequence[Operand]) -> Operand:
        """An operator's result, which stays a sum for as long as it can."""
        a, b = as_linear(operands[0]), as_linear(operands[-1])
        if a and b and (result := apply_linear(op, a, b)):
            return result
        divides = op in ("floor_divide", "remainder")
        if divides and a and b and a.stays_within(b.constant or 0, self.lanes.width):
            # The row and column of a fused loop: the lanes share one, and count up the other.
            first = _as_size(apply(self.f, op, [a.first(self.f), b.first(self.f)]))
            return first._replace(step=int(op == "remainder"))
        return apply(self.f, op, [self.value(operand) for operand in operands])

    def offset(self, tensor: Tensor, indices: Sequence[Operand]) -> Operand:
        """How many elements from a tensor's start these indices lie."""
        buffer, _, strides = self.tensors[tensor]
        total: Operand = Linear({}, step=1) if buffer.lanes.width > 1 else ZERO
        for index, stride in zip(indices, strides, strict=True):
            total = self.apply("add", [total, self.apply("multiply", [index, stride])])
        return as_linear(total) or total

    def _evaluate(self, nodes: Sequence[Expr], plan: Plan, known: dict[Expr, Operand]) -> None:
        for node in nodes:
            match node:
                case OpCall("select") if guarded := as_guarded_load(node):
                    known[node] = self._guarded_load(*guarded, known)
                case OpCall(op, args) if is_by_libm(node):
                    operands = [self.value(known[arg]) for arg in args]
                    known[node] = call_library(self.f, op, operands, in_c=True)
                case OpCall(op, args):
                    for position in range(1, len(args)) if plan.arms else ():
                        if (node, position) in plan.arms:
                            known[args[position]] = self._arm(node, position, plan, known)
                    known[node] = self.apply(op, [known[arg] for arg in args])
                case Const(value, dtype):
                    known[node] = constant(value, dtype)
                case Var():
                    known[node] = self.variables[node]
                case Load(tensor, indices):
                    known[node] = self._load(tensor, [known[index] for index in indices])
                case _:
                    assert_never(node)

    def _load(self, tensor: Tensor, indices: Sequence[Operand]) -> Value:
        buffer, shape, strides = self.tensors[tensor]
        has_pairs = shape and (shape[-1].constant, strides[-1].constant) == (2, 1)
        column = has_pairs and as_linear(indices[-1])
        if column and column.constant in (0, 1):
            first = self.offset(tensor, [*indices[:-1], ZERO])
            if pairs := load_pairs(self.f, buffer, first, self.lanes):
                return self.f.shuffle(pairs, range(column.offset, pairs.lanes, 2))
        return accesses.load(self.f, buffer, self.offset(tensor, indices), self.lanes)

    def _arm(self, node: OpCall, position: int, plan: Plan, known: dict[Expr, Operand]) -> Value:
        """Compute an arm if any lane takes it."""
        f, nodes, taken = self.f, plan.arms[node, position], self.value(known[node.args[0]])
        if position == 2 or node.op == "or":
            taken = apply(f, "logical_not", [taken])
        if taken.lanes > 1 and self.lanes.mask:
            taken = apply(f, "and", [self.lanes.mask, taken])

        def compute() -> Value:
            self._evaluate(nodes, plan, known)
            return self.value(known[node.args[position]])

        # A function that is left runs one lane at a time, and is kept for rare cases.
        rarely = any(isinstance(part, OpCall) and part.op in LIBRARY_FUNCTIONS for part in nodes)
        return f.value_when(f.any(taken), compute, rarely=rarely)

    def _guarded_load(
        self, condition: Expr, load: Load, otherwise: Const, known: Mapping[Expr, Operand]
    ) -> Value:
        f, buffer = self.f, self.tensors[load.tensor].buffer
        allowed = self.value(known[condition])
        offset = self.offset(load.tensor, [known[index] for index in load.indices])
        lanes = self.lanes if allowed.lanes == 1 else self.lanes.only(f, allowed)
        if allowed.lanes > 1 and not is_shared_by_lanes(offset):
            value = accesses.load(f, buffer, offset, lanes)
        else:
            needed = allowed if allowed.lanes == 1 else f.any(lanes.mask or allowed)
            value = f.value_when(needed, lambda: accesses.load(f, buffer, offset, lanes))
        return apply(f, "where", [allowed, value, constant(otherwise.value, otherwise.dtype)])


def _as_size(operand: Operand) -> Linear:
    size = as_linear(operand)
    assert size is not None and not size.step, "lowering leaves no size that varies by lane"
    return size


def is_shared_by_lanes(offset: Operand) -> bool:
    """Whether every lane has this same offset."""
    return isinstance(offset, Linear) and offset.step == 0
