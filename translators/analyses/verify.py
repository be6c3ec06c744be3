"""The one check that a program is well-formed: scopes, types, bounds and loop kinds."""

import keyword
from collections.abc import Iterable, Mapping, Sequence
from typing import assert_never

from loopfold.adt import (
    OPERATORS,
    Alloc,
    Barrier,
    Call,
    Const,
    DType,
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
    postorder,
)
from loopfold.adt.memo import briefly_memoized, memoized
from loopfold.adt.nesting import bodies_of, own_expressions
from loopfold.adt.printer import is_usable_name
from loopfold.adt.refusal import refusing
from loopfold.adt.statements import LOOP_KINDS, SCOPES
from loopfold.translators.analyses.accesses import accesses, touches, writes
from loopfold.translators.analyses.checked_integers import is_checked
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.index_checks import check_bounds
from loopfold.translators.analyses.sites import Frames, Site, known_facts, sites_of, walk
from loopfold.translators.analyses.variables import defined_in, free_variables, loads_in, sizes_of

DEEPEST_LOOPS = 64
DEEPEST_NESTING = 96  # Python's own parser stops at 100 levels of indentation.
Scope = Mapping[str, Tensor | Var]


@refusing
def verify(program: Program) -> Program:
    """The program itself if it is well-formed, or the first fault.

    Each top-level nest is checked once and remembered, so checking again pays only for changes.
    """
    if not isinstance(program, Program):
        raise Refused(f"expected a Program, not {type(program).__name__}")
    _check_program(program)
    return program


@briefly_memoized
def _check_program(program: Program) -> None:
    scope = _check_signature(program)
    facts = known_facts(program)
    for statement in program.body:
        _check_shape_of_tree(statement)
    _check_scopes(program.body, scope)
    read_only = {param.tensor for param in program.params if param.mode == "in"}
    for statement in program.body:
        if spoiled := writes(statement) & read_only:
            name = min(tensor.name for tensor in spoiled)
            raise Refused(f"{name} is written but is read-only; declare it Out[...] or InOut[...]")
        _check_meaning(statement, facts)


def _check_signature(program: Program) -> Scope:
    if not program.name.isidentifier() or keyword.iskeyword(program.name):
        raise Refused(f"{program.name!r} cannot be the name of a program")
    if not all(isinstance(var, Var) for var in program.integers):
        raise Refused(f"a program's integers must be Vars, not {program.integers!r}")
    if len({*program.integers}) < len(program.integers):
        raise Refused(f"{program.name} names one of its integers twice")
    scope: dict[str, Tensor | Var] = {}
    for size in sizes_of(program):
        _declare(size, scope)
    for param in program.params:
        if param.mode not in ("in", "out", "inout"):
            raise Refused(f"{param.tensor.name} has the unknown mode {param.mode!r}")
        _check_layout(param.tensor)
        _declare(param.tensor, scope)
    for fact in program.assumes:
        _check_types([fact])
        _expect(fact, DType.BOOL, "an assumption")
        _check_unchecked(fact, "an assumption")
        _check_uses(fact, {size.name: size for size in sizes_of(program)})
    return scope


def _declare(named: Tensor | Var, scope: dict[str, Tensor | Var]) -> None:
    if not is_usable_name(named.name):
        raise Refused(f"{named.name!r} cannot be used as a name")
    if named.name in scope:
        raise Refused(f"{named.name} is defined again where it is already in use")
    scope[named.name] = named


def _check_uses(part: Stmt | Expr, scope: Scope) -> None:
    for named in _used_by(part):
        if named.name not in scope:
            raise Refused(f"{named.name} is not defined where it is used")
        if scope[named.name] is not named:
            raise Refused(f"{scope[named.name]} is used as if it were {named}")


@memoized
def _used_by(part: Stmt | Expr) -> Sequence[Tensor | Var]:
    used: list[Tensor | Var] = [*touches(part), *free_variables(part)]
    return sorted(used, key=lambda each: each.name)


def _check_scopes(statements: Iterable[Stmt], outer: Scope) -> None:
    scope = dict(outer)
    for statement in statements:
        _check_uses(statement, scope)
        if isinstance(statement, Alloc):
            _declare(statement.tensor, scope)
        elif bodies_of(statement):
            _check_inner_scopes(statement)
            for named in defined_in(statement):
                if named.name in scope:
                    raise Refused(f"{named.name} is defined again where it is already in use")


@memoized
def _check_inner_scopes(statement: Stmt) -> None:
    """Check the scopes inside a statement, taking as given what it uses from outside."""
    scope = {named.name: named for named in _used_by(statement)}
    if isinstance(statement, Map):
        _declare(statement.var, scope)
    for body in bodies_of(statement):
        _check_scopes(body, scope)


@memoized
def _check_shape_of_tree(nest: Stmt) -> None:
    """What the other checks take for granted: statements in the lists, and types that agree."""
    for site in walk(Site(nest, (), ())):
        if len(site.path) > DEEPEST_NESTING:
            raise Refused(f"statements are nested more than {DEEPEST_NESTING} deep")
        if isinstance(site.statement, Map) and len(site.loops) >= DEEPEST_LOOPS:
            raise Refused(f"loops are nested more than {DEEPEST_LOOPS} deep")
        if not isinstance(site.statement, Stmt):
            raise Refused(f"expected a statement, not {type(site.statement).__name__}")
        _check_statement(site.statement)


@memoized
def _check_statement(statement: Stmt) -> None:
    _check_types(own_expressions(statement))
    match statement:
        case Store(tensor, indices, value):
            _check_indices(tensor, indices)
            _expect(value, tensor.dtype, f"the value stored to {tensor.name}")
        case Map(var, start, stop, kind):
            if not isinstance(var, Var):
                raise Refused(f"a loop's variable must be a Var, not {var!r}")
            if kind not in LOOP_KINDS:
                raise Refused(f"loop {var.name} has the unknown kind {kind!r}")
            for bound in (start, stop):
                _expect(bound, DType.I64, f"a bound of loop {var.name}")
        case If(cond) | While(cond):
            _expect(cond, DType.BOOL, "a condition")
        case Alloc(tensor, scope):
            _check_layout(tensor)
            if scope not in SCOPES:
                raise Refused(f"{tensor.name} has the unknown scope {scope!r}")
            if tensor.strides is not None:
                raise Refused(f"{tensor.name} is a temporary, and so cannot choose its strides")
        case Call(function, inputs, outputs):
            if len({*outputs}) < len(outputs) or {*outputs} & {*inputs}:
                raise Refused(f"an output of {function} is also another of its operands")
        case Barrier():
            pass
        case _:
            assert_never(statement)


@memoized
def _check_layout(tensor: Tensor) -> None:
    if tensor.strides is not None and len(tensor.strides) != len(tensor.shape):
        raise Refused(f"{tensor.name} needs one stride for each of its {len(tensor.shape)} axes")
    for size in (*tensor.shape, *(tensor.strides or ())):
        _check_types([size])
        _expect(size, DType.I64, f"a size of {tensor.name}")
        if loads_in(size):
            raise Refused(f"a size of {tensor.name} is read from memory")
        _check_unchecked(size, f"a size of {tensor.name}")
    if any(isinstance(size, Const) and size.value < 0 for size in tensor.shape):
        raise Refused(f"{tensor} has a negative size")


@memoized
def _check_unchecked(expression: Expr, role: str) -> None:
    if any(map(is_checked, postorder(expression))):
        raise Refused(f"{role} is a Python int that may outgrow 64 bits")


def _check_types(roots: Iterable[Expr]) -> None:
    for node in postorder(*roots):
        if not isinstance(node, Expr):
            raise Refused(f"expected an expression, not {type(node).__name__}")
        match node:
            case Load(tensor, indices):
                _check_indices(tensor, indices)
            case OpCall(op, args):
                if tuple(arg.dtype for arg in args) not in OPERATORS[op].signatures:
                    raise Refused(f"{op} does not take {' and '.join(a.dtype for a in args)}")
            case Const() | Var():
                pass
            case _:
                assert_never(node)


def _check_indices(tensor: Tensor, indices: tuple[Expr, ...]) -> None:
    if len(indices) != len(tensor.shape):
        raise Refused(f"{tensor} takes {len(tensor.shape)} indices, not {len(indices)}")
    for index in indices:
        _expect(index, DType.I64, f"an index of {tensor.name}")


def _expect(expression: Expr, dtype: DType, role: str) -> None:
    if expression.dtype is not dtype:
        raise Refused(f"{role} must be {dtype}, not {expression.dtype}")


@memoized
def _check_meaning(nest: Stmt, facts: Frames) -> None:
    root = Site(nest, (), facts)
    for access in accesses(root):
        check_bounds(access)
    for site in sites_of(Map, root):
        if site.loop.kind not in ("serial", "unrolled"):
            carried_reductions(site)
