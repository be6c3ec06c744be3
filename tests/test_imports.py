"""No modules import each other in a circle, even for type annotations or inside a function."""

from graphlib import TopologicalSorter

import grimp


def _packages_around(module):
    """Importing a module runs each of these first."""
    return [module[:place] for place, letter in enumerate(module) if letter == "."]


def test_the_modules_have_an_order():
    graph = grimp.build_graph("loopfold", cache_dir=None)
    imports = {}
    for module in graph.modules:
        named = graph.find_modules_directly_imported_by(module)
        packages = {package for each in named for package in _packages_around(each)}
        imports[module] = named | packages - {module, *_packages_around(module)}
    assert "loopfold.adt.printer" in list(TopologicalSorter(imports).static_order())
