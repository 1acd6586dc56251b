"""import-linter holds the layers. This holds what it cannot: no circle between any modules, however they import."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import rocmonitor

PACKAGE = Path(rocmonitor.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(path):
    """Those inside functions and those for type checking count too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_there_is_no_circle_of_imports():
    graph = {name: set(imported_by(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert "rocmonitor.plots.roc_plot" in graph["rocmonitor.stats.roc"]
    TopologicalSorter(graph).prepare()  # its CycleError names the circle


def test_plotting_a_roc_loads_no_page_and_no_database():
    program = "import sys, rocmonitor; rocmonitor.Roc.from_scores([0, 1], [0, 1]).plot(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "altair" in loaded
    assert not {"rocmonitor.report", "rocmonitor.queries", "sqlalchemy"} & set(loaded)
