"""A study of 11 liver and 13 lung slides with a small encoder, and ways to compare its results."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from histo_assets.demo.donors import write_dbgap
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.demo.plan import plan_demo
from histo_assets.demo.study import add_settings
from histo_assets.engine.workspace import State
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets.store.digests import digest, file_digest
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.reliability.forked import Run, kill
from histo_assets_tests.reliability.markers import plant

ENCODER = "test_resnet.r160_in1k"
FEATURES = "features/test_resnet_r160_in1k"
SLIDE_STAGES = ("slide_mask", "slide_tiles", FEATURES)
LUNG_SLIDE, LUNG_ONLY_DONOR = "DEMO-002-0226", "DEMO-013"


@dataclass(frozen=True)
class Site:
    """A study, with a hub cache and a cache of converted models of its own."""

    folder: Path
    logs: Path

    @property
    def study(self):
        return self.folder / "study"

    @property
    def environment(self):
        return {"HISTO_CACHE": str(self.folder / "cache"), "HF_HUB_CACHE": str(self.folder / "hub")}

    def start(self, point=None, action=kill, command=None):
        command = command or ["run", "--select", _selection(self.study)]
        self.logs.mkdir(parents=True, exist_ok=True)
        log = self.logs / f"{len(list(self.logs.glob('*.log')))}.log"
        log.touch()
        return Run([command[0], self.study, *command[1:]], self.environment, log, point, action)

    def run(self):
        run = self.start().wait()
        assert run.status == 0, run.output
        return run

    def copy(self, folder, logs, without=()):
        shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns(*without))
        return Site(folder, logs)

    def copy_inputs(self, folder, logs, *, warm):
        made = ("artifacts", "results", "warehouse.duckdb", ".dagster")
        return self.copy(folder, logs, made if warm else (*made, "cache"))


def write_site(folder):
    site = Site(folder / "site", folder / "logs")
    plan = plan_demo(site.study, n_donors=13)
    is_liver = (pl.col("tissue") == "Liver") & (pl.col("donor_id") <= "DEMO-011")
    plan = replace(plan, slides=plan.slides.filter(is_liver | (pl.col("tissue") == "Lung")))
    (plan.inputs / "slides").mkdir(parents=True)
    for row in plan.slides.rows(named=True):
        draw_slide(site.study, row["slide_id"], row["tissue"], row["apparent_age"], plan.rng(row["slide_id"]))
    plan.slides.select("slide_id", "donor_id", "tissue").write_csv(plan.inputs / "metadata.csv")
    phenotypes = [write_dbgap(plan.donors, plan.inputs, plan.rng("phenotypes"))]
    create_study(site.study, plan.inputs / "metadata.csv", plan.inputs / "slides", [], phenotypes, ENCODER)
    add_settings(site.study, {"tiling": {"widths": [224]}, "clock": {"permutations": 20}})
    plant(site.study)
    _cache_weights(folder / "site" / "hub")
    return site


def draw_slide(study, slide_id, tissue, apparent_age, rng):
    picture = paint_slide(TISSUES[tissue], apparent_age, 640, rng)
    write_picture_as_svs(slide_path(study, slide_id), picture, MPP, downsamples=(4,))


def redraw(study, slide_id):
    draw_slide(study, slide_id, "Lung", 80, np.random.default_rng(1))


def slide_path(study, slide_id):
    return study / "inputs" / "slides" / f"{slide_id}.svs"


def _cache_weights(hub):
    """Seeded weights, laid out as a download leaves them."""
    import timm
    import torch
    from safetensors.torch import save_file

    root, commit = hub / f"models--timm--{ENCODER}", "0" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (root / folder).mkdir(parents=True)
    (root / "refs" / "main").write_text(commit)
    torch.manual_seed(0)
    save_file(timm.create_model(ENCODER).state_dict(), root / "snapshots" / commit / "model.safetensors")


def results(study):
    """Every file for people, and the rows of every warehouse table."""
    files = (
        path
        for path in (study / "results").rglob("*")
        if path.is_file() and "report" not in str(path.relative_to(study))
    )
    with duckdb.connect(study / "warehouse.duckdb", read_only=True) as database:
        names = [name for (name,) in database.sql("SHOW TABLES").fetchall()]
        tables = {name: database.sql(f"FROM {name} ORDER BY ALL").fetchall() for name in names}
    return {str(path.relative_to(study)): file_digest(path) for path in files} | tables


def fresh(study):
    """When each fresh artifact was made. Fails unless its files are the very ones that its stamp hashed."""
    workspace, made = open_workspace(study), {}
    for step in workspace.steps.values():
        for key, stamp in workspace.stamps(step.name).items():
            artifact = workspace.artifact(step, key)
            found = digest({suffix: file_digest(artifact.path(suffix)) for suffix in stamp.sizes})
            assert found == stamp.digest, f"{step.name} {key} counts as whole and is not"
            made[step.name, key] = artifact.stamp_path.stat().st_mtime_ns
    return made


def redone_partitions(before, after):
    """Of the steps from masks to age gaps."""
    redone = {place for place, time in after.items() if before.get(place) != time}
    return {(name, key) for name, key in redone if name in (*SLIDE_STAGES, "clock", "age_gaps")}


def unsettled(study):
    workspace = open_workspace(study)
    states = {
        (s.name, key): workspace.state(s, key) for s in _steps(workspace) for key in workspace.keys(s.scope)
    }
    return {place: state for place, state in states.items() if state is not State.FRESH}


def _selection(study):
    """As patterns, since the name `results` would also choose the group that holds the report."""
    return ",".join(f"[{step.name[0]}]{step.name[1:]}" for step in _steps(open_workspace(study)))


def _steps(workspace):
    """All but the pictures, which would take most of each run's time."""
    return [step for step in workspace.steps.values() if step.name not in ("age_maps", "report")]


def drafts(study):
    return [path.name for path in (study / "artifacts" / ".drafts").glob("*")]
