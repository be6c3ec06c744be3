"""Statements of the text, read into nodes."""

import ast
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count

from loopfold.adt import (
    Alloc,
    Barrier,
    Call,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
    Var,
    While,
    index,
)
from loopfold.adt.intervals import Interval, interval_of, loop_interval
from loopfold.adt.statements import LOOP_KINDS, SCOPES
from loopfold.translators.analyses.sites import Frame, Frames, Loop, negation
from loopfold.translators.analyses.verify import DEEPEST_LOOPS
from loopfold.translators.text.arithmetic import FUNCTIONS, apply_sign
from loopfold.translators.text.expressions import ExpressionReader
from loopfold.translators.text.flow import surely_runs, written_in
from loopfold.translators.text.local_variables import Locals
from loopfold.translators.text.program_calls import ProgramCalls
from loopfold.translators.text.python_integers import WeakInt, trip_count
from loopfold.translators.text.scope import (
    Alias,
    Array,
    Scope,
    check_usable,
    is_part_name,
)
from loopfold.translators.text.signature import read_tensor
from loopfold.translators.text.source import Mistake, blaming
from loopfold.translators.text.values import Value, as_type, truth

_DEEPEST_BLOCKS = 128
_KINDS = {("range" if kind == "serial" else kind): kind for kind in LOOP_KINDS}
_INSTEAD: dict[type[ast.stmt], str] = {
    ast.Break: "`break` is not in the text form: guard the body with `if`",
    ast.Continue: "`continue` is not in the text form: guard the rest with `if`",
    ast.Return: "a program returns nothing: write results to an Out[...] parameter",
    ast.Assert: "an `assert` states a fact about sizes, and comes before every other statement",
    ast.AnnAssign: "a local takes its type from its value, as in s = f32(0.0)",
    ast.Assign: "assign to one name or one element at a time",
    ast.Expr: "this computes a value and does nothing with it",
}


class StatementReader:
    """Reads statement lists against the names in sight."""

    def __init__(self, scope: Scope, local_variables: Locals, signature: Program) -> None:
        self._scope, self._locals, self._assumes = scope, local_variables, signature.assumes
        self._calls = ProgramCalls(scope, local_variables, signature)
        self._frames: Frames = ()
        self._reader = ExpressionReader(scope, local_variables)
        self._numbers = count()
        self._intervals: dict[Expr, Interval] = {}

    def program(self, nodes: Sequence[ast.stmt]) -> Program:
        """The signature over these statements, with the assumptions that their calls add."""
        body = self._block(nodes)
        return self._calls.signature.with_body(body)

    def _block(self, nodes: Sequence[ast.stmt], *frame: Frame) -> list[Stmt]:
        """A statement list, with an Alloc for each local that lives in it."""
        statements: list[Stmt] = []
        around, self._frames = self._frames, (*self._frames, *frame)
        outer = self._locals.block
        here = self._locals.block = (*outer, next(self._numbers))
        if nodes and len(here) > _DEEPEST_BLOCKS:
            raise Mistake(
                nodes[0], f"`for`, `while`, `if` and `elif` may nest {_DEEPEST_BLOCKS} deep"
            )
        allocated: set[str] = set()
        with self._scope.block():
            for node in nodes:
                for name in written_in(node) if self._locals.names else ():
                    if name not in allocated and self._locals.lives_in(name, here):
                        allocated.add(name)
                        statements.append(Alloc(self._locals.tensor(name)))
                with blaming(node):
                    statements += self._statement(node)
        self._locals.block, self._frames = outer, around
        return statements

    def _statement(self, node: ast.stmt) -> list[Stmt]:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant(str())):
                return []
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("empty")) as call):
                return [self._alloc(name, call)]
            case ast.Assign([ast.Name(name)], value) if is_part_name(name):
                self._name_part(name, value)
                return []
            case ast.Assign([ast.Name() | ast.Subscript() as target], value):
                return [self._store(node, target, None, value)]
            case ast.AugAssign(ast.Name() | ast.Subscript() as target, sign, value):
                return [self._store(node, target, sign, value)]
            case ast.For():
                return [self._loop(node)]
            case ast.While():
                return [self._while(node)]
            case ast.If():
                return [self._branch(node)]
            case ast.Expr(ast.Call(ast.Name("barrier"), [], [])):
                return [Barrier()]
            case ast.Expr(ast.Call(ast.Name("call")) as call):
                return [self._call(call)]
            case ast.Expr(ast.Call() as call) if self._may_be_a_program(ast.unparse(call.func)):
                return self._calls.read(node, call, self._frames)
        other = f"this kind of statement ({type(node).__name__}) is not in the text form"
        raise Refused(_INSTEAD.get(type(node), other))

    def _may_be_a_program(self, name: str) -> bool:
        is_own = name in self._scope.programs or name == self._calls.signature.name
        return is_own or name not in FUNCTIONS

    def _define(self, name: str, meaning: Array | Alias) -> None:
        if name in self._locals.names:
            self._scope.check_free(name)
            if name in self._locals.state:
                raise Refused(f"{name} is already a local: choose another name")
        self._scope.define(name, meaning)

    def _alloc(self, name: str, call: ast.Call) -> Alloc:
        match call:
            case ast.Call(_, [annotation], []):
                memory = "auto"
            case ast.Call(_, [annotation, ast.Constant(str(memory))], []) if memory in SCOPES:
                pass
            case _:
                scopes = ", ".join(f'"{scope}"' for scope in SCOPES)
                raise Mistake(call, f"write empty(f32[N]), and after the type any one of {scopes}")
        tensor = read_tensor(name, annotation, self._reader)
        self._define(name, Array(tensor, writable=True))
        return Alloc(tensor, memory)

    def _name_part(self, name: str, node: ast.expr) -> None:
        lazy = False
        match node:
            case ast.Call(ast.Name("lazy"), [ast.Lambda(arguments, body)], []):
                if next(ast.iter_child_nodes(arguments), None):
                    raise Mistake(node, "write lazy(lambda: ...), with no parameters")
                lazy, node = True, body
        value = self._reader.value(node)
        self._define(name, Alias(value, "a named part", len(self._scope.writes), lazy))

    def _store(
        self, node: ast.stmt, target: ast.expr, sign: ast.operator | None, source: ast.expr
    ) -> Store:
        def value() -> Value:
            if sign is None:
                return self._reader.value(source)
            return apply_sign(sign, [self._reader.value(target), self._reader.value(source)])

        if isinstance(target, ast.Name):
            self._check_assignable(target.id)
            names = {n.id for n in ast.walk(source) if isinstance(n, ast.Name)}
            from_local = sign or names & self._locals.names or any(map(is_part_name, names))
            store = self._locals.assign(target, value(), bool(from_local))
        else:
            element = self._reader.value(target)
            assert isinstance(element, Load)
            self._writable(element.tensor)
            with blaming(source):
                store = Store(element.tensor, element.indices, as_type(value(), element.dtype))
        self._locals.check_settled(node, *store.children())
        self._scope.writes.append(store.tensor.name)
        return store

    def _check_assignable(self, name: str) -> None:
        match self._scope.names.get(name):
            case Array(tensor):
                self._writable(tensor)
                example = ", ".join("ijklmn"[: len(tensor.shape)]) or "()"
                raise Refused(f"{name} is a tensor: assign one element, as in {name}[{example}]")
            case Alias(role=role):
                raise Refused(f"{name} is {role}, which cannot be assigned")
        check_usable(name)

    def _writable(self, tensor: Tensor) -> Tensor:
        if self._scope.names[tensor.name] != Array(tensor, writable=True):
            raise Refused(f"{tensor.name} is read-only: declare it Out[...] or InOut[...]")
        return tensor

    def _branch(self, node: ast.If) -> If:
        cond = truth(self._reader.value(node.test))
        self._locals.check_settled(node, cond)
        before = dict(self._locals.state)
        then = self._block(node.body, cond)
        after_then, self._locals.state = self._locals.state, before
        otherwise = self._block(node.orelse, negation(cond))
        self._locals.state = self._locals.join(after_then, self._locals.state)
        return If(cond, then, otherwise)

    def _loop(self, node: ast.For) -> Map:
        if not isinstance(node.target, ast.Name):
            raise Mistake(node.target, "a loop has one variable: nest the loops")
        if node.orelse:
            raise Mistake(node.orelse[0], "a loop has no `else` in the text form")
        if len(self._locals.loops) == DEEPEST_LOOPS:
            raise Refused(f"the program is nested too deeply: loops may go {DEEPEST_LOOPS} deep")
        var = Var(node.target.id)
        kind, start, stop, step = self._range(node.iter)
        self._locals.check_settled(node, start, stop)
        value: Expr = var
        if step != 1:  # The variable counts the trips, and stands for `start + step * trip`.
            value = index.add(start, index.multiply(step, var))
            start, stop = Const(0), trip_count(start, stop, step, self._intervals)
        self._intervals[var] = loop_interval(start, stop, self._intervals)
        number = WeakInt(value, interval_of(value, self._intervals))
        alias = Alias(number, "a loop variable", len(self._scope.writes))
        # A write anywhere in the body comes before the next trip's reads.
        self._scope.writes += written_in(node)
        with self._scope.block(), self._repeating(node, start, stop):
            with blaming(node.target):
                self._define(var.name, alias)
            self._locals.loops.append(var)
            body = self._block(node.body, Loop(var, start, stop))
            self._locals.loops.pop()
        return Map(var, start, stop, kind, body)

    def _while(self, node: ast.While) -> While:
        if node.orelse:
            raise Mistake(node.orelse[0], "a loop has no `else` in the text form")
        self._scope.writes += written_in(node)
        variables = self._locals
        with variables.repeating(node):
            at_each_test = dict(variables.state)
            cond = truth(self._reader.value(node.test))
            variables.check_settled(node, cond)
            variables.whiles += 1
            body = self._block(node.body)
            variables.whiles -= 1
        variables.state = at_each_test
        return While(cond, body)

    def _range(self, node: ast.expr) -> tuple[str, Expr, Expr, int]:
        match node:
            case ast.Call(ast.Name(name), args, []) if name in _KINDS:
                kind = _KINDS[name]
            case ast.Call(ast.Attribute(ast.Name(a), b), args, []) if f"{a}.{b}" in _KINDS:
                kind = f"{a}.{b}"
            case _:
                kinds = "range(...), parallel(...), vector(...), unrolled(...) or a GPU axis"
                raise Mistake(node, f"a loop runs over {kinds}")
        if not 1 <= len(args) <= 3:
            raise Mistake(node, f"a range takes one to three operands, not {len(args)}")
        bound = partial(self._reader.integer, what="a loop bound")
        step = index.constant(bound(args[2])) if len(args) == 3 else 1
        if not step or abs(step) >= 2**62:
            raise Mistake(args[2], "a step is a constant other than 0, and under 2**62 in size")
        start = bound(args[0]) if len(args) > 1 else Const(0)
        stop = bound(args[:2][-1], position=step == 1)
        return kind, start, stop, step

    @contextmanager
    def _repeating(self, node: ast.For, start: Expr, stop: Expr) -> Iterator[None]:
        """Follow the locals through a `for`, and past it whether or not it has run."""
        variables = self._locals
        before, facts = variables.state, variables.facts
        runs = OpCall("less", (start, stop))
        variables.facts = (*facts, runs)
        with variables.repeating(node):
            yield
        end = variables.state
        variables.facts = facts
        if runs in facts or surely_runs(start, stop, self._assumes):
            variables.state = dict(end)
        else:
            cond = runs if variables.of_sizes(runs) else None
            variables.state = variables.join(end, before, cond)

    def _call(self, node: ast.Call) -> Call:
        match node.args:
            case [ast.Constant(str(function)), ast.List(sources), ast.List(targets)]:
                inputs = tuple(self._reader.array(name).tensor for name in sources)
                outputs = tuple(self._writable(self._reader.array(n).tensor) for n in targets)
                self._scope.writes += [tensor.name for tensor in outputs]
                attrs: dict[str, Hashable] = {}
                for keyword in node.keywords:
                    if keyword.arg is None or keyword.arg in attrs:
                        raise Mistake(keyword, "give each keyword by name, once")
                    attrs[keyword.arg] = self._literal(keyword.value)
                return Call(function, inputs, outputs, tuple(attrs.items()))
        raise Refused('write call("name", [inputs], [outputs]), and then any keywords')

    def _literal(self, node: ast.expr) -> Hashable:
        match node:
            case ast.Constant(str() | None as value):
                return value
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self._literal, items))
        number = self._reader.value(node)
        if not isinstance(number, int | float):
            raise Mistake(node, "a keyword's value is a number, a string, None or a tuple of them")
        return number
