"""Programs and statements as Python text."""

import keyword
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from itertools import count
from typing import assert_never

from loopfold.adt.dtypes import DType
from loopfold.adt.expression_printer import ExpressionPrinter
from loopfold.adt.expressions import Const, Expr, Load, OpCall, Tensor, Var
from loopfold.adt.intervals import Interval, loop_interval
from loopfold.adt.node import Node, text_form
from loopfold.adt.program import Param, Program
from loopfold.adt.statements import Alloc, Barrier, Body, Call, If, Map, Stmt, Store, While
from loopfold.adt.tree import postorder

# A name may hide an operator, which then prints as `ops.name`. It may not hide one of these.
_RESERVED = frozenset(
    [
        *("range", "parallel", "vector", "unrolled", "blockIdx", "threadIdx"),
        *("empty", "call", "barrier", "lazy", "ops", "inf", "nan", "__debug__"),
        *("Out", "InOut", "Strided", *DType),
    ]
)
_AUGMENTED = {"add": "+=", "subtract": "-=", "multiply": "*="}


def is_usable_name(name: str) -> bool:
    """Whether the text form can call a tensor, a size or a loop variable this."""
    return (
        name.isidentifier()
        and unicodedata.is_normalized("NFKC", name)
        and not keyword.iskeyword(name)
        and name not in _RESERVED
        and not re.fullmatch(r"_\d+", name)
    )


@text_form.register(Node)
@text_form.register(Program)
def show(node: object) -> str:
    """The text form of a program or of any part of one."""
    match node:
        case Program():
            return "\n".join(_program(node)) + "\n"
        case Tensor():
            return f"{node.name}: {tensor_type(node)}"
        case _ if isinstance(node, Expr):
            printer = ExpressionPrinter([node], count())
            return "\n".join([*printer.definitions, printer.code(node)])
        case Body(statements):
            return "\n".join(_StatementPrinter().block(statements, ""))
        case _ if isinstance(node, Stmt):
            return "\n".join(_StatementPrinter().block([node], ""))
    raise TypeError(f"{type(node).__name__} has no text form")


def tensor_type(tensor: Tensor, taken: Container[str] = ()) -> str:
    """A tensor's annotation, such as `f32[N, 4]`."""
    text = f"{tensor.dtype}[{_inline(tensor.shape, taken)}]" if tensor.shape else str(tensor.dtype)
    return f"Strided[{text}, {_inline(tensor.strides, taken)}]" if tensor.strides else text


def names_in(program: Program) -> frozenset[str]:
    """The name of every tensor, size and loop variable."""
    nodes = list(postorder(program))
    tensors = [p.tensor for p in program.params] + [n.tensor for n in nodes if isinstance(n, Alloc)]
    sizes = postorder(*(size for t in tensors for size in (*t.shape, *(t.strides or ()))))
    variables = [node.var if isinstance(node, Map) else node for node in (*nodes, *sizes)]
    variables += program.integers
    return frozenset([t.name for t in tensors] + [v.name for v in variables if isinstance(v, Var)])


def _inline(expressions: tuple[Expr, ...], taken: Container[str]) -> str:
    return ", ".join(map(ExpressionPrinter(expressions, taken=taken).position, expressions))


def _program(program: Program) -> Iterator[str]:
    taken = names_in(program)
    scalars = {p.tensor for p in program.params if p.mode == "in" and not p.tensor.shape}
    params = [_param(param, taken) for param in program.params]
    integers = ["*", *(f"{var.name}: int" for var in program.integers)] if program.integers else []
    yield f"def {program.name}({', '.join([*params, *integers])}):"
    for fact in program.assumes:
        yield f"    assert {_inline((fact,), taken)}"
    yield from _StatementPrinter(scalars, taken).block(program.body, "    ")


def _param(param: Param, taken: Container[str]) -> str:
    wrapper = {"in": "{}", "out": "Out[{}]", "inout": "InOut[{}]"}[param.mode]
    return f"{param.tensor.name}: {wrapper.format(tensor_type(param.tensor, taken))}"


class _StatementPrinter:
    def __init__(self, scalars: Container[Tensor] = (), taken: Container[str] = ()) -> None:
        self._numbers, self._scalars, self._taken = count(), scalars, taken
        self._loops: dict[Expr, Interval] = {}

    def block(self, statements: Iterable[Stmt], indent: str) -> list[str]:
        lines = [line for statement in statements for line in self._statement(statement)]
        return [indent + line for line in lines or ["pass"]]

    def _expressions(self, *roots: Expr) -> ExpressionPrinter:
        return ExpressionPrinter(roots, self._numbers, self._scalars, self._taken, self._loops)

    def _statement(self, statement: Stmt) -> list[str]:
        match statement:
            case Store(tensor, indices, value):
                sign = "="
                match value:
                    case OpCall(op, (left, right)) if op in _AUGMENTED:
                        if left is Load(tensor, indices):
                            sign, value = _AUGMENTED[op], right
                text = self._expressions(*indices, value)
                target = text.element(tensor, indices)
                return [*text.definitions, f"{target} {sign} {text.code(value)}"]
            case Map(var, start, stop, kind, body):
                text = self._expressions(start, stop)
                first = "" if start is Const(0) else f"{text.code(start)}, "
                over = f"{'range' if kind == 'serial' else kind}({first}{text.position(stop)})"
                self._loops[var] = loop_interval(start, stop, self._loops)
                return [*text.definitions, f"for {var.name} in {over}:", *self.block(body, "    ")]
            case If():
                return self._branches(statement)
            case While(cond, body):
                # A line that named a part of it would run once, and not before each test.
                text = ExpressionPrinter([cond], None, self._scalars, self._taken, self._loops)
                return [f"while {text.code(cond)}:", *self.block(body, "    ")]
            case Alloc(tensor, scope):
                placed = "" if scope == "auto" else f', "{scope}"'
                return [f"{tensor.name} = empty({tensor_type(tensor, self._taken)}{placed})"]
            case Call(function, inputs, outputs, attrs):
                lists = [f"[{', '.join(t.name for t in group)}]" for group in (inputs, outputs)]
                keywords = [f"{name}={value!r}" for name, value in attrs]
                quoted = f'"{function}"' if re.fullmatch(r"[\w.]+", function) else repr(function)
                return [f"call({', '.join([quoted, *lists, *keywords])})"]
            case Barrier():
                return ["barrier()"]
        assert_never(statement)

    def _branches(self, branch: If) -> list[str]:
        text = self._expressions(branch.cond)
        lines = [*text.definitions, f"if {text.code(branch.cond)}:"]
        lines += self.block(branch.then, "    ")
        if not branch.otherwise:
            return lines
        otherwise = self.block(branch.otherwise, "")
        if len(branch.otherwise) == 1 and otherwise[0].startswith("if "):
            return [*lines, f"el{otherwise[0]}", *otherwise[1:]]
        return [*lines, "else:", *(f"    {line}" for line in otherwise)]
