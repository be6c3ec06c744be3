"""Write docs/api.md from the source of the public names.

It reads the source because that keeps what run time loses: the names of type aliases, and the
docstrings of constants and fields.
"""

import ast
import doctest
import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "api.md"
MODULES = [
    "loopfold",
    "loopfold.adt",
    "loopfold.display",
    "loopfold.exercises",
    "loopfold.testing",
    "loopfold.text",
]
INTRODUCTION = """\
# API reference

Every public name. Anything else may change. This page is written from the docstrings by
`python scripts/write_api_reference.py`.

`Result`, `Success` and `Failure` come from `returns.result`. `.unwrap()` gives a Success's value,
`.failure()` a Failure's `Refusal`, and both work in `match`. `PVector`, `PMap` and `PSet` are
pyrsistent's immutable collections. The signatures also use these abbreviations:

| Name | Stands for |
|---|---|
| `Strategy` | a `Rewrite`, or any function from a tree to a `Result` of one |
| `Vector` | a `PVector` that is also a tuple, and so matches sequence patterns |
| `View` | a function from a node to its [role](framework.md#the-inlinetranslator) |
| `Rule` | the `Rewrite` that `@rule` makes |
| `Part` | a `Program`, `Body`, `Stmt` or `Expr` |
| `ProgramOrResult` | a `Program`, or a `Result` of one |
| `Comparable` | the same, or a program's text |
| `Values` | `"whole"`, `"natural"` or `"rough"` |
"""
Definition = ast.FunctionDef | ast.ClassDef | ast.Assign | ast.AnnAssign


def reference() -> str:
    modules = [importlib.import_module(name) for name in MODULES]
    rows = [
        f"| [`{m.__name__}`](#{m.__name__.replace('.', '')}) | {_summary(m)} |" for m in modules
    ]
    parts = [INTRODUCTION.strip(), "\n".join(["| Module | Holds |", "|---|---|", *rows])]
    for module in modules:
        parts += [f"## {module.__name__}", *_section(module.__name__, module.__all__)]
    return "\n\n".join(parts) + "\n"


def _summary(module: object) -> str:
    return (module.__doc__ or "").splitlines()[0]


def _section(module: str, names: list[str]) -> Iterator[str]:
    entries, rewrites, borrowed = [], [], {}
    for name in names:
        if f"{module}.{name}" in MODULES:
            continue
        home, node = _find(module, name)
        if node is None:
            borrowed.setdefault(home, []).append(name)
        elif module != "loopfold.adt" and name in _public("loopfold.adt"):
            borrowed.setdefault("loopfold.adt", []).append(name)
        elif "primitive" in _decorators(node):
            summary = _docstring(node, _source(home), name).splitlines()[0]
            call = f"{name}({_parameters(node).partition(', ')[2]})".replace("|", "\\|")
            rewrites.append(f"| [`{call}`](rewrites.md#{name}) | {summary} |")
        else:
            entries.append((name, node, _docstring(node, _source(home), name)))
    for home, group in borrowed.items():
        yield f"From `{home}`: {_listed(group)}."
    if rewrites:
        yield "Each of these gives a `Rewrite`:"
        yield "\n".join(["| Rewrite | What it does |", "|---|---|", *rewrites])
    first = {doc: place for place, (_, _, doc) in reversed(list(enumerate(entries)))}
    for doc, alike in groupby(sorted(entries, key=lambda e: first[e[2]]), key=lambda e: e[2]):
        group, nodes, _ = zip(*alike, strict=True)
        yield f"### {_listed(group)}"
        yield from _entry(nodes[0], doc)


def _public(module: str) -> list[str]:
    return importlib.import_module(module).__all__


def _listed(names) -> str:
    return ", ".join(f"`{name}`" for name in names)


@cache
def _source(module: str) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(importlib.import_module(module))).body


def _find(module: str, name: str) -> tuple[str, Definition | None]:
    """Follow imports to a name's definition. It has none here if it is another library's."""
    if module.partition(".")[0] != "loopfold":
        return module, None
    for node in reversed(_source(module)):  # The last of several overloads is the function.
        if name in _defines(node):
            return module, node
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return _find(node.module, alias.name)
    raise LookupError(f"{module} does not define {name}")


def _defines(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Assign(targets):
            return [target.id for target in targets if isinstance(target, ast.Name)]
    return []


def _decorators(node: Definition) -> list[str]:
    return [ast.unparse(each).partition("(")[0] for each in getattr(node, "decorator_list", ())]


def _docstring(node: Definition, body: list[ast.stmt], name: str) -> str:
    """A constant's docstring is the string that ends its run of assignments."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        doc = ast.get_docstring(node)
    else:
        later = body[body.index(node) :]
        doc = _string(
            next((n for n in later if not isinstance(n, ast.Assign | ast.AnnAssign)), None)
        )
    if not doc:
        raise LookupError(f"the public name {name} has no docstring")
    return doc


def _string(node: ast.stmt | None) -> str:
    match node:
        case ast.Expr(ast.Constant(str(text))):
            return inspect.cleandoc(text)
    return ""


def _entry(node: Definition, doc: str) -> Iterator[str]:
    match node:
        case ast.FunctionDef():
            yield f"`{_signature(node)}`"
        case ast.ClassDef(name) if constructor := _constructor(node):
            yield f"`{name}({constructor})`"
        case ast.ClassDef(_, [ast.Name(base)]) if base.endswith(("Error", "Warning")):
            yield f"A `{base}`."
        case ast.Assign(value=ast.BinOp() as union):
            yield f"`{ast.unparse(union)}`"
    for is_example, run in groupby(_pieces(doc), key=lambda p: isinstance(p, doctest.Example)):
        yield (_session if is_example else "\n\n".join)(run)
    if isinstance(node, ast.ClassDef) and (members := list(_members(node))):
        yield "\n".join(f"- `{code}`: {' '.join(text.split())}" for code, text in members)


def _pieces(doc: str) -> Iterator[doctest.Example | str]:
    for piece in doctest.DocTestParser().parse(doc):
        if kept := piece.strip() if isinstance(piece, str) else piece:
            yield kept


def _session(examples) -> str:
    typed = (">>> " + "\n... ".join(e.source.splitlines()) + f"\n{e.want}" for e in examples)
    return f"```pycon\n{''.join(typed)}```"


def _parameters(function: ast.FunctionDef) -> str:
    return re.sub(r"^self(, /)?(, )?", "", ast.unparse(function.args)).replace("=", " = ")


def _signature(function: ast.FunctionDef) -> str:
    result = ast.unparse(function.returns)
    if "refusing" in _decorators(function):
        result = f"Result[{result}, Refusal]"
    if {"combinator", "traversal"} & {*_decorators(function)}:  # The tree comes in a later call.
        strategies = _parameters(function).partition(", ")[2].replace("Visitor", "Strategy")
        return f"{function.name}({strategies}) -> Rewrite"
    if "property" in _decorators(function):
        return f"{function.name}: {result}"
    return f"{function.name}({_parameters(function)}) -> {result}"


def _constructor(node: ast.ClassDef) -> str:
    """The parameters of `__init__`, or else the fields."""
    fields: list[str] = []
    keywords: list[str] = []
    by_name = any("kw_only" in ast.unparse(each) for each in node.decorator_list)
    for member in node.body:
        match member:
            case ast.FunctionDef("__init__"):
                return _parameters(member)
            case ast.AnnAssign(ast.Name(name), annotation, default):
                options = {}
                if isinstance(default, ast.Call) and ast.unparse(default.func) == "field":
                    options = {option.arg: option.value for option in default.keywords}
                    default = options.get("default")
                text = f"{name}: {ast.unparse(annotation)}"
                text += f" = {ast.unparse(default)}" if default else ""
                if "init" not in options:
                    (keywords if by_name or "kw_only" in options else fields).append(text)
    return ", ".join([*fields, *(["*", *keywords] if keywords else [])])


def _members(node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    """The methods, fields and attributes that have docstrings."""
    inits = [m for m in node.body if isinstance(m, ast.FunctionDef) and m.name == "__init__"]
    body = [*node.body, *(statement for init in inits for statement in init.body)]
    for member, following in zip(body, [*body[1:], None], strict=True):
        match member:
            case ast.FunctionDef(name):
                code, doc = _signature(member), ast.get_docstring(member)
            case ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Attribute(attr=name)]):
                code, doc = name, _string(following)
            case _:
                continue
        if doc and (name == "__call__" or not name.startswith("_")):
            yield code, doc


if __name__ == "__main__":
    PAGE.write_text(reference())
