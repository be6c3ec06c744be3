"""Which variables a later statement may read. Only those are carried out of a loop or a branch."""

import ast
from collections.abc import Sequence

from loopfold.tracing.control.exits import SCOPES, flags_of, in_scope
from loopfold.tracing.control.syntax import MADE

Names = frozenset[str]
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def mentioned(*nodes: ast.AST) -> Names:
    """The names that the nodes take from the scope around them, or give it."""
    found: set[str] = set()
    for node in nodes:
        inner = mentioned(*ast.iter_child_nodes(node))
        match node:
            case ast.Name(name):
                found.add(name)
            case ast.Nonlocal(names):
                found.update(names)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                own = mentioned(*(each.target for each in node.generators))
                found |= inner - own | mentioned(node.generators[0].iter)
            case ast.FunctionDef(name, _, body) if not name.isidentifier():
                found |= inner - assigned(*body)
            case ast.FunctionDef() | ast.alias():
                found |= inner | assigned(node)
            case _:
                found |= inner
    return frozenset(found)


def assigned(*nodes: ast.AST) -> Names:
    """The variables that the nodes may bind or delete."""
    found: set[str] = set()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name):
                found.add(name)
            case ast.alias(name, other):
                found.add(other or name.partition(".")[0])
            case _ if not isinstance(node, (*SCOPES, *_COMPREHENSIONS)):
                found |= assigned(*ast.iter_child_nodes(node))
    return frozenset(found)


def enclosed(body: Sequence[ast.stmt]) -> Names:
    """The variables that other functions may read, at any time."""
    found: Names = frozenset()
    for node in in_scope(*body):
        match node:
            # What stands for a comprehension runs at once.
            case ast.FunctionDef(name, _, inner) if not name.isidentifier():
                found |= enclosed(inner)
            case ast.Lambda(arguments) if any(each.arg == MADE for each in arguments.kwonlyargs):
                pass
            case ast.FunctionDef():
                found |= mentioned(*ast.iter_child_nodes(node))
            case ast.Lambda() | ast.GeneratorExp() | ast.Nonlocal():
                found |= mentioned(node)
    return found


def live_before(statements: Sequence[ast.stmt], live: Names) -> Names:
    """What may be read before it is assigned, in some statements or after them.

    What a `break` or a `continue` skips to is for the caller to add.
    """
    for statement in reversed(statements):
        match statement:
            case ast.If(test, body, orelse):
                live = mentioned(test) | live_before(body, live) | live_before(orelse, live)
            case ast.For(_, head, _, orelse) | ast.While(head, _, orelse):
                after = live | live_before(orelse, live)
                live = mentioned(head) | live_between_steps(statement, after)
            case ast.With(items, body):
                # Any other manager may swallow an error, and so skip an assignment.
                completes = all("errstate(" in ast.unparse(item) for item in items)
                live = mentioned(*items) | live_before(body, live) | (set() if completes else live)
            case ast.Assign(targets, value):
                live = _before_binding(targets, live) | mentioned(value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                live = _before_binding([target], live) | mentioned(value)
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                live = (live | mentioned(statement)) - assigned(statement)
            case ast.Raise():
                live = mentioned(statement)
            case _:
                live |= mentioned(statement)
    return live


def live_between_steps(loop: ast.For | ast.While, after: Names) -> Names:
    """What the next step may read, or the code after the loop."""
    return after | live_in_step(loop, frozenset()) | {flags_of(loop).more}


def live_in_step(loop: ast.For | ast.While, after: Names) -> Names:
    """What must have a value when a step begins."""
    targets = [loop.target] if isinstance(loop, ast.For) else []
    return _before_binding(targets, live_before(loop.body, after))


def _before_binding(targets: Sequence[ast.expr], live: Names) -> Names:
    parts = [part for target in targets for part in ast.walk(target)]
    read = mentioned(*(part for part in parts if isinstance(part, ast.Subscript | ast.Attribute)))
    return live - assigned(*targets) | read
