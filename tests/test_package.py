import ast
import graphlib
from pathlib import Path

import grimp

import nextprobe


def test_the_stub_lists_the_public_names_and_each_is_there():
    stub = ast.parse(Path(nextprobe.__file__).with_suffix(".pyi").read_text())
    imported = [
        a.name for node in stub.body if isinstance(node, ast.ImportFrom) for a in node.names
    ]
    assert sorted(imported) == sorted(ast.literal_eval(stub.body[-1].value)) == nextprobe.__all__
    assert all(getattr(nextprobe, name) for name in nextprobe.__all__)


def test_no_package_imports_a_module_that_imports_it_back():
    """import-linter's contract compares only siblings, and so misses a circle through __init__."""
    graph = grimp.build_graph("nextprobe", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
