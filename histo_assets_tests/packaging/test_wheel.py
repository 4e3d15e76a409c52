"""The wheel works where the checkout is out of reach."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from histo_assets_tests.support import feature_study

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("histo_assets", "dbt_like_sql")


def run(*command, cwd=ROOT, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_has_every_file_of_the_packages_and_no_other(wheel):
    files = (path for name in PACKAGES for path in (ROOT / name).rglob("[!.]*") if path.is_file())
    expected = {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_installed_elsewhere_it_runs_sql_models_and_loads_in_dagster(wheel, tmp_path):
    venv.create(bare := tmp_path / "venv", symlinks=True)
    python, histo = bare / "bin" / "python", bare / "bin" / "histo"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-compile", wheel)
    # This lends it the libraries, but not the editable install, whose own .pth file goes unread.
    (next(bare.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    feature_study(tmp_path / "study", n_donors=12)

    run(histo, "run", "study", "--select", "tissues,warehouse", cwd=tmp_path)
    assert run(histo, "sql", "study", "SELECT count(*) AS n FROM tissues", "--csv", cwd=tmp_path) == "n\n3\n"
    script = "import dbt_like_sql as sql, histo_assets.definitions as d; print(sql.__file__, d.__file__)"
    paths = run(python, "-c", script, cwd=tmp_path, HISTO_STUDY="study").split()
    assert [Path(path).is_relative_to(bare) for path in paths] == [True, True]
