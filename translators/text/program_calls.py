"""A statement that calls another program, read into that program's own statements."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from loopfold.adt import Expr, Param, Program, Refused, Stmt, index
from loopfold.translators.analyses.polyhedra import conditions_of, is_possible, proves
from loopfold.translators.analyses.regions import where, within
from loopfold.translators.analyses.sites import Frames, Loop, known_facts, negation, variables_of
from loopfold.translators.analyses.variables import free_variables, fresh_name, loads_in
from loopfold.translators.composition import (
    Binding,
    Operand,
    Requirement,
    Window,
    bind,
    in_order,
    inlined,
    takes_weakly,
)
from loopfold.translators.text.expressions import ExpressionReader
from loopfold.translators.text.local_variables import Locals
from loopfold.translators.text.python_integers import unchecked
from loopfold.translators.text.scope import Array, Scope
from loopfold.translators.text.slices import SliceReader
from loopfold.translators.text.source import Mistake, blaming
from loopfold.translators.text.values import as_type, cases_of, dtype_of, is_python


class ProgramCalls:
    """Reads the calls of one caller, and adds to its assumptions what they need."""

    def __init__(self, scope: Scope, local_variables: Locals, signature: Program) -> None:
        self._scope, self._locals = scope, local_variables
        self._reader = ExpressionReader(scope, local_variables)
        self._taken = set(scope.own_names)
        self.signature = signature
        """The caller without its body."""

    def read(self, statement: ast.stmt, call: ast.Call, around: Frames) -> list[Stmt]:
        """The statements for `callee(...)`, inside some loops and branches."""
        callee, assumed = self._callee(call.func), None
        while assumed != self.signature.assumes:  # With more assumed, the slices come out simpler.
            assumed = self.signature.assumes
            operands, binding = self._bound(callee, call, around)
        values = (x.element if isinstance(x, Window) else x for x in operands)
        self._locals.check_settled(statement, *values, *binding.sizes.values())
        return inlined(callee, operands, binding.sizes, self._fresh)

    def _callee(self, function: ast.expr) -> Program:
        name = ast.unparse(function)
        if name == self.signature.name:
            raise Refused(f"{name} calls itself, and recursion cannot be inlined: write a loop")
        if name not in self._scope.programs:
            raise Refused(
                f"{name} is not a program here. Under @lf.program a statement can call one that "
                "is already defined, which rules out recursion"
            )
        return self._scope.programs[name]

    def _bound(
        self, callee: Program, call: ast.Call, around: Frames
    ) -> tuple[list[Operand], Binding]:
        keywords = {keyword.arg or "**": keyword.value for keyword in call.keywords}
        nodes, sizes = in_order(callee, call.args, keywords)
        slices = SliceReader(self._reader, self._frames(around), partial(self._carry, around))
        operands = [self._operand(*each, slices) for each in zip(callee.params, nodes, strict=True)]
        given = {
            n: self._reader.integer(node, f"{n} of {callee.name}") for n, node in sizes.items()
        }
        binding = bind(callee, operands, given)
        for requirement in binding.fits:
            self._check_as_written(requirement, around, slices.uncut)
        for requirement in (*binding.fits, *binding.assumes):
            self._carry(around, requirement)
        return operands, binding

    def _operand(self, param: Param, node: ast.expr, slices: SliceReader) -> Operand:
        root = node
        while isinstance(root, ast.Subscript | ast.Attribute):
            root = root.value
        array = self._scope.names.get(root.id) if isinstance(root, ast.Name) else None
        with blaming(node):
            if not isinstance(array, Array):
                return self._number(param, node)
            window = slices.window(node)
        if param.mode == "in":
            return window if window.shape else window.element
        if not array.writable:
            name = array.tensor.name
            raise Mistake(node, f"{name} is read-only: declare it Out[...] or InOut[...]")
        self._scope.writes.append(array.tensor.name)
        return window

    def _number(self, param: Param, node: ast.expr) -> Expr:
        """A number in the parameter's type, or else in the type that does not suit it."""
        value, dtype = self._reader.value(node), param.tensor.dtype
        for case in cases_of(value):
            if not (is_python(case) and takes_weakly(dtype, dtype_of(case))):
                dtype = dtype if dtype_of(case) == param.tensor.dtype else dtype_of(case)
        return as_type(value, dtype)

    def _frames(self, around: Frames) -> Frames:
        return (*known_facts(self.signature), *around)

    def _check_as_written(self, need: Requirement, around: Frames, uncut: Sequence[Expr]) -> None:
        """Shapes must agree without help, but that the tensors are long enough for their slices."""
        frames = self._frames(around)
        if is_possible((*conditions_of(frames), *uncut)):
            frames = (*frames, *uncut)
        if not proves(frames, need.claim):
            raise Refused(need.complaint + _advice(need.claim, frames))

    def _carry(self, around: Frames, need: Requirement) -> None:
        """Prove a claim, or else have the caller assume what it takes."""
        claim, frames = need.claim, self._frames(around)
        if proves(frames, claim):
            return
        if loads_in(claim):
            raise Refused(f"{need.complaint}; it cannot be proved of data, nor assumed")
        varying = set(variables_of(around))
        if free_variables(claim).isdisjoint(varying):  # A loop that never runs is a poor excuse.
            guards = (x for x in around if not isinstance(x, Loop) and not loads_in(x))
            around = tuple(guard for guard in guards if free_variables(guard).isdisjoint(varying))
        broken = (within(self._frames(around)) & where(negation(claim))).without(varying)
        facts = within(self._frames(())).as_chosen()
        needed = (facts - broken.as_chosen()).given(facts).conditions()
        if not around and len(str(claim)) <= len(str(index.all_of(needed))):
            needed = (claim,)
        if not is_possible((*conditions_of(frames), *needed)):
            raise Refused(f"{need.complaint}, and no assumption about the sizes would help")
        assumes = dict.fromkeys([*self.signature.assumes, *map(unchecked, needed)])
        self.signature = replace(self.signature, assumes=tuple(assumes))

    def _fresh(self, hint: str) -> str:
        self._taken.add(name := fresh_name(hint, self._taken))
        return name


def _advice(claim: Expr, frames: Frames) -> str:
    is_of_sizes = not loads_in(claim) and free_variables(claim).isdisjoint(variables_of(frames))
    is_equation = getattr(claim, "op", "") == "equal" and is_of_sizes
    could_hold = is_equation and is_possible((*conditions_of(frames), claim))
    return f": if they always agree, say so with `assert {claim}`" if could_hold else ""
