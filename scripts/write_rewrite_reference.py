"""Write docs/rewrites.md from the docstrings of the registry's rewrites."""

import doctest
import inspect
import re
from pathlib import Path

from loopfold.translators.rewrites import REWRITES

PAGE = Path(__file__).resolve().parent.parent / "docs" / "rewrites.md"
INTRODUCTION = """\
# Rewrites

Every built-in rewrite, with its law, an example and when it refuses. [Scheduling](scheduling.md)
explains how to name loops, combine steps and read a refusal. This page is written from the
docstrings by `python scripts/write_rewrite_reference.py`, and the examples run as tests.
"""


def reference() -> str:
    names = sorted(REWRITES)
    rows = [f"| [`{name}`](#{name}) | {_doc(name).splitlines()[0]} |" for name in names]
    table = "\n".join(["| Rewrite | What it does |", "|---|---|", *rows])
    return "\n".join([INTRODUCTION, table, *(f"\n{_section(name)}" for name in names)]) + "\n"


def _doc(name: str) -> str:
    return inspect.cleandoc(REWRITES[name].__doc__ or "")


def _section(name: str) -> str:
    parameters = ", ".join(map(str, inspect.signature(REWRITES[name]).parameters.values()))
    parts = [f"## {name}", f"`lf.{name}({parameters})`"]
    for piece in doctest.DocTestParser().parse(_doc(name)):
        parts.append(piece.strip() if isinstance(piece, str) else _example(piece))
    return "\n\n".join(part for part in parts if part)


def _example(example: doctest.Example) -> str:
    """A parsed text as "before", a printed result as "after", and anything else as it is."""
    if before := re.search(r"lf\.parse\('''\n(.*)\n'''\)", example.source, re.DOTALL):
        return f"Before:\n\n```python\n{before[1]}\n```"
    if after := re.fullmatch(r"print\((.*)\(p\)\.unwrap\(\)\)\n", example.source):
        return f"After `{after[1]}`:\n\n```python\n{example.want}```"
    shown = "".join(f"# {line}\n" for line in example.want.splitlines())
    return f"```python\n{example.source}{shown}```"


if __name__ == "__main__":
    PAGE.write_text(reference())
