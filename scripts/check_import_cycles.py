"""Fail if any modules of the package import each other, directly or indirectly.

The graph includes imports inside functions and under `TYPE_CHECKING`.
"""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

if __name__ == "__main__":
    graph = grimp.build_graph("napari_hemo", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        sys.exit(f"Import cycle: {' -> '.join(reversed(error.args[1]))}")
    print(f"No import cycle among {len(imports)} modules.")
