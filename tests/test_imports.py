"""No modules import each other in a circle, even for type annotations or inside a function."""

from graphlib import TopologicalSorter

import grimp


def test_the_modules_have_an_order():
    graph = grimp.build_graph("loopfold", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "loopfold.adt.printer" in list(TopologicalSorter(imports).static_order())
