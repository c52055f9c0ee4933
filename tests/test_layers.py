"""No module imports itself by any detour. `lint-imports` checks the direction between packages."""

from graphlib import TopologicalSorter

import grimp


def test_no_import_is_part_of_a_cycle():
    """grimp counts the imports that are made for types or inside functions too."""
    graph = grimp.build_graph("kedi", "kedi_kernel", "kedi_lang", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("kedi_lang.model.question") < order.index("kedi_lang.runtime.run")
