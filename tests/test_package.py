import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "jaxrr"
LAYERS = [
    {"errors", "files", "_lazy", "__version__"},
    {"platforms"},
    {"random"},
    {"core"},
    {"linalg"},
    {"kernels"},
    {"diagnostics", "embedding"},
    {"tables", "formulas", "survey", "designs"},
    {"runner", "datasets"},
    {"models", "randomized"},
    {"study"},
    {"plots", "report", "cli", "__main__", "__init__"},
]


def layer(name):
    return next(at for at, names in enumerate(LAYERS) if name in names)


@pytest.mark.parametrize("part", sorted(set().union(*LAYERS)))
def test_imports_run_downward(part):
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxrr"):
                imported = [*node.module.split("."), node.names[0].name][1]
                assert layer(imported) <= layer(part), f"{path.name} imports {node.module}"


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
