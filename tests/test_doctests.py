import doctest
import importlib
import pkgutil

import pytest

import loopfold as lf

ROOTS = ["loopfold", "loopfold.adt", "loopfold.translators", "loopfold.backends"]


def docstring_examples():
    names = set(ROOTS)
    for root in ROOTS:
        path = importlib.import_module(root).__path__
        names |= {module.name for module in pkgutil.walk_packages(path, f"{root}.")}
    for name in sorted(names):
        found = doctest.DocTestFinder().find(importlib.import_module(name), extraglobs={"lf": lf})
        yield from (test for test in found if test.examples)


@pytest.mark.parametrize("example", list(docstring_examples()), ids=lambda example: example.name)
def test_docstring(example):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(example).failed == 0
