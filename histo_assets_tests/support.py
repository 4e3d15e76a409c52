"""Ways to drive the product from tests."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
from typer.testing import CliRunner

from histo_assets.cli.main import app
from histo_assets.demo.donors import write_dbgap
from histo_assets.demo.plan import plan_demo
from histo_assets.engine.building import build
from histo_assets.engine.planning import select_steps
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace

HISTO = Path(sys.executable).with_name("histo")


def histo(*arguments, check=True):
    """Run the installed command, as a user would."""
    result = subprocess.run([HISTO, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert "Traceback" not in result.stderr, result.stderr
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def histo_here(*arguments):
    """Run a command in this process, which is quicker. Its errors are raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    """The bytes of each file that is not hidden."""
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {str(name): path.read_bytes() for name, path in files.items() if "/." not in f"/{name}"}


def build_all(folder, selection=None, check=True):
    """Build a study's steps without Dagster, which is quicker. Returns the (step, key) pairs recomputed."""
    workspace = open_workspace(folder)
    names, built = select_steps(workspace, selection), []
    for name in [name for name in workspace.steps if name in names]:
        workspace = open_workspace(folder)
        step = workspace.steps[name]
        for key in workspace.keys(step.scope):
            if not workspace.awaited(step, key):
                (outcome,) = build(workspace, [step], key)
                assert not (check and outcome.stamp.error), f"{name} {key}: {outcome.stamp.error}"
                built += [(name, key)] if outcome.was_built else []
    return built


def feature_study(folder, n_donors=80, seed=0):
    """The demo's donors with made-up features in place of slides: a study that runs in seconds."""
    plan = plan_demo(folder, n_donors, seed)
    plan.inputs.mkdir(parents=True)
    rng, slides = plan.rng("features"), plan.slides
    values = np.outer(slides["apparent_age"], rng.normal(size=12)) + rng.normal(0, 6, (len(slides), 12))
    features = pl.DataFrame(values, schema=[f"f{i}" for i in range(12)]).with_columns(slides["slide_id"])
    features.write_parquet(plan.inputs / "features.parquet")
    slides.select("slide_id", "donor_id", "tissue", "age", "sex").write_csv(plan.inputs / "metadata.csv")
    phenotypes = [write_dbgap(plan.donors, plan.inputs, plan.rng("phenotypes"))]
    create_study(folder, plan.inputs / "metadata.csv", None, [plan.inputs / "features.parquet"], phenotypes)
    return plan
