import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# A module belongs to the longest name that begins its own. Parts of one layer may use each other.
LAYERS = [
    {"", "errors", "files", "_lazy"},
    {"platforms"},
    {"random"},
    {"core"},
    {"linalg"},
    {"kernels"},
    {"runner", "survey", "formulas", "designs", "tables", "diagnostics"},
    {"randomized", "datasets", "embedding"},
    {"models", "models.data"},
    {"models.spec"},
    {"models.inference"},
    {"models.estimates"},
    {"models.output"},
    {"models.fit"},
    {"study"},
    {"plots"},
    {"report"},
    # Results that can draw or report themselves, and the functions that return them.
    {"study.simulation", "randomized.result", "randomized.prevalence", "randomized.paper"},
    {"cli", "__main__"},
]
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "jaxrr").rglob("*.py"))
}
TREES = {module: ast.parse(path.read_text()) for module, path in PATHS.items()}


def imports(module):
    """Everywhere in it: inside functions, and under TYPE_CHECKING too."""
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found |= {one.name for one in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{one.name}" for one in node.names)
            found |= {name if name in PATHS else node.module for name in names}
    return found & PATHS.keys()


def layer(module):
    parts = module.split(".")[1:]
    places = {name: at for at, names in enumerate(LAYERS) for name in names}
    return places.get(".".join(parts[:2]), places["".join(parts[:1])])


def test_imports_run_downward():
    pairs = [(module, other) for module in PATHS for other in imports(module)]
    assert [pair for pair in pairs if layer(pair[1]) > layer(pair[0])] == []


def test_there_is_no_circle_of_imports():
    graphlib.TopologicalSorter({module: imports(module) for module in PATHS}).prepare()


def test_the_layers_of_arrays_use_no_tables():
    for module in PATHS:
        if layer("jaxrr.random") <= layer(module) <= layer("jaxrr.kernels"):
            assert "import pandas" not in PATHS[module].read_text(), module


@pytest.mark.parametrize("part", ["models", "study", "runner", "embedding", "cli"])
def test_public_classes_and_functions_have_docstrings(part):
    lacking = [
        f"{module}.{node.name}"
        for module, tree in TREES.items()
        if module.startswith(f"jaxrr.{part}")
        for node in tree.body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        if not node.name.startswith("_") and not ast.get_docstring(node)
    ]
    assert lacking == []


def test_importing_starts_no_backend_and_changes_no_setting():
    script = """
import os, jax, threadpoolctl  # which sets a variable of its own
before, environment = dict(jax.config.values), dict(os.environ)
import jaxrr
jaxrr.fit, jaxrr.simulate, jaxrr.prevalence, jaxrr.load, jaxrr.random.polya_gamma
assert {name: jax.config.values[name] for name in before} == before and os.environ == environment
jax.config.update("jax_num_cpu_devices", 3)  # refused once a backend has started
assert jax.device_count("cpu") == 3
[getattr(jaxrr, name) for name in jaxrr.__all__]
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
