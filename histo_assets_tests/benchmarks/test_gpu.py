import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["dagster", "duckdb", "openslide", "anndata", "sklearn", "skimage"]))
from benchmarks.gpu import main
main()
"""


def test_the_gpu_benchmark_runs_without_the_heavy_dependencies():
    options = ["--device", "cpu", "--encoder", "resnet18", "--tiles", "12"]
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, *options], cwd=Path(__file__).parents[2], text=True
    )
    assert "resnet18, cpu" in output
    assert "model only" in output
