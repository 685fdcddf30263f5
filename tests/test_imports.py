import subprocess
import sys
from pathlib import Path

import pytest

INFERENCE_LIBRARIES = {"pymc", "pytensor", "arviz", "arviz_stats", "nutpie", "matplotlib"}


@pytest.mark.parametrize(
    ("modules", "forbidden_modules"),
    [
        ("hierbandit.likelihood, hierbandit.simulation", INFERENCE_LIBRARIES),
        ("hierbandit.data, hierbandit.tasks", INFERENCE_LIBRARIES | {"jax"}),
    ],
)
def test_import_lower_layers_loads_no_inference_libraries(modules, forbidden_modules):
    script = f"import sys, {modules}; print(*sys.modules)"
    imported_modules = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], text=True
    ).split()
    assert "hierbandit" in imported_modules
    assert forbidden_modules.isdisjoint(imported_modules)
