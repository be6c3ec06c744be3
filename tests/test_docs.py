"""The code in the README and the docs runs, and the generated pages are current."""

import ast
import contextlib
import importlib
import re
import runpy
import symtable
import warnings
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest
from returns.result import Success

import loopfold as lf
from loopfold.adt import DType
from scripts import draw_fusion, write_api_reference
from tests.backends.cuda.conftest import emulated, gpu  # noqa: F401

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```python\n(.*?)^\1```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)


class Block(NamedTuple):
    line: int
    code: str
    printed: str
    """A text block straight after the code, which is what it prints."""


def blocks_of(page):
    text = page.read_text()
    for found in FENCE.finditer(text):
        code = re.sub(rf"^{found[1]}", "", found[2], flags=re.M)
        yield Block(text.count("\n", 0, found.start(2)), code, found[3] or "")


def is_listing(block):
    """Whether a block is a program in the text form: a bare `def` over tensor types."""
    match ast.parse(block.code).body:
        case [ast.FunctionDef(args=parameters, decorator_list=[])]:
            return any(isinstance(n, ast.Name) and n.id in [*DType] for n in ast.walk(parameters))
    return False


def script_of(page):
    return [block for block in blocks_of(page) if not is_listing(block)]


def without_gpu(blocks):
    """Blank out the import of CuPy, and each statement that needs what such a statement set."""
    kept, missing = [], set()
    for block in blocks:
        lines, printed = block.code.split("\n"), block.printed
        for statement in ast.parse(block.code).body:
            text = ast.unparse(statement)
            table = symtable.symtable(text, "statement", "exec")
            bound = {name.get_name() for name in table.get_symbols() if name.is_local()}
            if re.match(r"(import|from) cupy", text) or missing & set(globals_read(table)):
                missing |= bound
                first = min(n.lineno for n in ast.walk(statement) if hasattr(n, "lineno")) - 1
                lines[first : statement.end_lineno] = [""] * (statement.end_lineno - first)
                printed = ""
            else:
                missing -= bound
        kept.append(Block(block.line, "\n".join(lines), printed))
    return kept


def globals_read(table):
    yield from (s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global())
    for child in table.get_children():
        yield from globals_read(child)


def run(blocks, folder, capsys):
    """Run blocks as one file, since `@lf.program` reads source, with the page's line numbers."""
    source = ""
    for block in blocks:
        source += "\n" * (block.line - source.count("\n")) + block.code
    (script := folder / "page.py").write_text(source)
    with contextlib.chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("error", lf.FallbackWarning)
        for name, value in runpy.run_path(str(script), run_name="page").items():
            if name.startswith("test_"):
                value()
    output = " ".join(capsys.readouterr().out.split())
    for block in blocks:
        assert " ".join(block.printed.split()) in output


def pages_where(condition):
    return pytest.mark.parametrize("page", [*filter(condition, PAGES)], ids=lambda page: page.name)


@pages_where(script_of)
def test_the_page_runs(page, tmp_path, capsys):
    run(without_gpu(script_of(page)), tmp_path, capsys)


@pages_where(lambda page: without_gpu(script_of(page)) != script_of(page))
@pytest.mark.usefixtures("gpu")
def test_the_page_runs_with_a_gpu(page, tmp_path, capsys):
    run(script_of(page), tmp_path, capsys)


@pages_where(lambda page: any(map(is_listing, blocks_of(page))))
def test_listings_are_well_formed(page):
    for block in filter(is_listing, blocks_of(page)):
        result = lf.parse(block.code).bind(lf.verify)
        assert isinstance(result, Success), f"line {block.line}: {result.failure()}"


@pages_where(Path.exists)
def test_no_block_escapes_for_want_of_a_language(page):
    opening = re.findall(r"^ *```(.*)", page.read_text(), re.M)[::2]
    assert set(opening) <= {"python", "pycon", "text", "sh", "diff", "json", "cpp", "llvm", "toml"}
    assert opening.count("python") == len(list(blocks_of(page)))
    assert "pycon" not in opening or page == write_api_reference.PAGE  # Those run as doctests.


@pages_where(Path.exists)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    """Writing it fails for a public name with no docstring."""
    written = write_api_reference.PAGE.read_text()
    assert written == write_api_reference.reference(), "run scripts/write_api_reference.py"


@pytest.mark.parametrize("module", write_api_reference.MODULES)
def test_each_public_name_is_in_the_api_reference(module):
    section = write_api_reference.PAGE.read_text().split(f"\n## {module}\n")[1].split("\n## ")[0]
    for name in importlib.import_module(module).__all__:
        is_module = f"{module}.{name}" in write_api_reference.MODULES
        assert is_module or re.search(rf"`{name}[`(]", section), name


def test_the_picture_in_the_readme_is_current():
    picture = draw_fusion.picture()
    ElementTree.fromstring(picture)
    assert draw_fusion.IMAGE.read_text() == picture, "run scripts/draw_fusion.py"
