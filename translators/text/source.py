"""From characters to one function's syntax tree, and from a mistake back to its place."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from loopfold.adt import Refusal, Refused

LARGEST_TEXT = 2**20
Located = ast.expr | ast.stmt | ast.arg | ast.keyword


class Mistake(Exception):
    """Something wrong at one node of the syntax tree."""

    def __init__(self, node: Located, reason: str) -> None:
        super().__init__(reason)
        self.node, self.reason = node, reason


@contextmanager
def blaming(node: Located) -> Iterator[None]:
    """Give a refusal that has no place yet the place of `node`."""
    try:
        yield
    except Refused as refused:
        raise Mistake(node, refused.refusal.reason) from None


@contextmanager
def function_in(text: str) -> Iterator[ast.FunctionDef]:
    """The one function that the text defines. A Mistake found in it leaves as Refused."""
    try:
        lines = _lines(text)
        first_code = next((x for x in lines if x.strip() and x.lstrip()[0] != "#"), "")
        # An indented text becomes the body of an `if`, which leaves every column as it was typed.
        header = ["if True:"] if first_code[:1] in (" ", "\t") else []
        statements = _syntax(header, lines)
        try:
            yield _only_function(statements)
        except Mistake as mistake:
            line = mistake.node.lineno - len(header)
            before = lines[line - 1].encode()[: mistake.node.col_offset].decode()
            raise _refused(mistake.reason, line, len(before) + 1) from None
    except Refused as refused:
        raise Refused(replace(refused.refusal, step="parse")) from None


def _refused(reason: str, line: int = 1, column: int = 1) -> Refused:
    return Refused(Refusal(reason=reason, line=line, column=column))


def _lines(text: object) -> list[str]:
    if not isinstance(text, str):
        raise Refused(f"expected a program's text as a str, not {type(text).__name__}")
    if len(text) > LARGEST_TEXT or len(text.encode(errors="replace")) > LARGEST_TEXT:
        raise _refused("the text is over 1 MB")
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    for number, line in enumerate(lines, 1):
        if found := re.search("[\0\ud800-\udfff]", line):
            raise _refused(f"invalid character U+{ord(found[0]):04X}", number, found.end())
    return lines


def _syntax(header: list[str], lines: list[str]) -> list[ast.stmt]:
    try:
        statements = ast.parse("\n".join([*header, *lines, ""])).body
    except SyntaxError as error:
        reason = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) - len(header)), error.msg)
        if "levels of indentation" in reason:
            reason = "the program is nested too deeply: loops may go 64 deep"
        line = min((error.lineno or 1) - len(header), len(lines))
        raise _refused(reason, max(line, 1), max(error.offset or 1, 1)) from None
    except (RecursionError, MemoryError):  # How Python's parser says that its stack is full.
        longest = max(range(len(lines)), key=lambda number: len(lines[number]))
        reason = "an expression or a chain of `elif` is nested too deeply: split it up"
        raise _refused(reason, longest + 1) from None
    match statements:
        case [ast.If(body=body, orelse=orelse), *rest] if header:
            return [*body, *orelse, *rest]
    return statements


def _only_function(statements: list[ast.stmt]) -> ast.FunctionDef:
    code = [statement for statement in statements if not _is_preamble(statement)]
    match code:
        case []:
            raise _refused("the text defines no function: start with `def name(...):`")
        case [ast.FunctionDef() as function]:
            return function
        case [ast.FunctionDef(), ast.FunctionDef() as second, *_]:
            raise Mistake(second, "a text holds one function, and this is a second")
    stray = next(statement for statement in code if not isinstance(statement, ast.FunctionDef))
    raise Mistake(stray, "a text is one `def name(...):`, and this is outside it")


def _is_preamble(statement: ast.stmt) -> bool:
    """Whether a line only serves to make the file valid Python."""
    match statement:
        case ast.ImportFrom(module="loopfold" | "__future__"):
            return True
        case ast.ImportFrom(module="loopfold.text", names=names):
            return not any(name.asname for name in names)
        case ast.Import(names=[ast.alias("loopfold")]) | ast.Expr(ast.Constant(str())):
            return True
        case ast.Assign(value=ast.Call(ast.Name("symbols"))):
            return True
    return False
