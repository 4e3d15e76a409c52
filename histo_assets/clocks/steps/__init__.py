"""Per-tissue steps, clock and age gaps, and their export for people."""

import shutil
from contextlib import suppress
from functools import lru_cache

import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.clock import clock_files, write_clock
from histo_assets.clocks.controls import training_rows
from histo_assets.clocks.figures import draw_predictions
from histo_assets.clocks.fitting import METRICS_SCHEMA, TissueFit, fit_tissue
from histo_assets.clocks.gaps import AGE_GAPS_SCHEMA
from histo_assets.clocks.steps.features import (
    TISSUE,
    clock_features,
    read_slide_features,
    slide_feature_steps,
    tissue_name,
    tissue_names,
)
from histo_assets.clocks.steps.methods import clock_methods
from histo_assets.clocks.steps.report import accuracy_part
from histo_assets.clocks.tissues import split_by_tissue
from histo_assets.engine.feature import Feature
from histo_assets.engine.sql_models import Check
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError, first_few
from histo_assets.figures.document import Figure
from histo_assets.store.exports import write_csv
from histo_assets.study import Study
from histo_assets.verdicts import NOT_FINDINGS

_ACCURACY = (
    "tissue",
    "verdict",
    "n_slides",
    "mae_years",
    "baseline_mae_years",
    "r2",
    "permutation_p",
    "age_kind",
)
_HOLDS = Check("verdict", "No clock is `no_signal` or `confounded`.", is_blocking=False)


def clock_steps(study: Study) -> list[Step]:
    return [
        Step(
            "clock",
            "clocks",
            "A clock for each tissue, with its accuracy on held-out donors and a shuffled-age null.",
            build=_fit,
            scope=TISSUE,
            deps=(clock_features(study),),
            settings=_clock_settings,
            version=3,
            checks=(_HOLDS,),
            table="clock_metrics",
            schema=METRICS_SCHEMA,
            reading="`verdict` says whether to use it. "
            "Compare `mae_years` with `baseline_mae_years`, the error of guessing the mean age. "
            "`permutation_p` is the share of shuffled-age fits that do as well. `drift_years` is "
            "how far small errors in the features move a prediction.",
            draw=_draw,
            report_part=accuracy_part,
            methods=(clock_methods,),
        ),
        Step(
            "age_gaps",
            "clocks",
            "Predicted minus true age of each slide, out of fold. `gap_adj` is free of the trend with age.",
            build=_gaps,
            scope=TISSUE,
            deps=("clock",),
            version=3,
            table="age_gaps",
            schema=AGE_GAPS_SCHEMA,
            draw=_draw,
            jobs=("fit_clocks",),
            reading="A positive gap is older-looking. Use `gap_adj` in associations.",
        ),
        Step(
            "results",
            "results",
            "metrics.csv, age_gaps.csv and the clock files, in the study's results folder.",
            build=_export,
            deps=(clock_features(study), "clock", "age_gaps"),
            settings=lambda *_: sorted(study.clock.tissue_regressors),
            stem="results/",
            known_files=_exported_files,
            jobs=("fit_clocks",),
        ),
    ]


def _exported_files(workspace: Workspace) -> list[str]:
    tissues = []
    with suppress(HistoError):  # The step that reads the table will name its fault.
        tissues = workspace.inputs.metadata["tissue"].unique().to_list()
    return ["metrics.csv", "age_gaps.csv", *clock_files(tissues).values()]


def _clock_settings(workspace: Workspace, key: str) -> object:
    study = workspace.study
    return [study.clock.for_tissue(tissue_names(workspace).get(key)).model_dump(), study.embedding.max_tiles]


def tissue_rows(task: Task) -> pl.DataFrame:
    """The slides that this partition's clock learns from."""
    return training_rows(_every_row(task))


def _every_row(task: Task) -> pl.DataFrame:
    tissue = tissue_name(task)
    rows = read_slide_features(task).obs.filter(tissue=tissue)
    return split_by_tissue(rows, task.workspace.study.clock)[0][tissue]


def _fit(task: Task) -> None:
    write_fit(task, fit_tissue(read_slide_features(task), _every_row(task), task.workspace.study.clock))
    task.details["checks"] = {_HOLDS.name: int(task.details["verdict"] in NOT_FINDINGS)}


def write_fit(task: Task, fit: TissueFit) -> None:
    write_clock(fit.clock, task.output(".clock"))
    fit.gaps.write_parquet(task.output(".predictions.parquet"))
    fit.metrics.write_parquet(task.output(".parquet"))
    task.details |= fit.clock.card.metrics


def _draw(workspace: Workspace, key: str) -> bytes:
    clock = workspace.artifact(workspace.steps["clock"], key)
    return _drawn(*(clock.path(end).read_bytes() for end in (".predictions.parquet", ".parquet")))


@lru_cache(64)
def _drawn(*files: bytes) -> bytes:
    """A clock and its gaps show the same picture."""
    gaps, metrics = map(pl.read_parquet, files)
    return Figure.drawn("", "", draw_predictions, training_rows(gaps), metrics).content


def _gaps(task: Task) -> None:
    gaps = pl.read_parquet(task.input("clock", ".predictions.parquet"), glob=False)
    task.write_table(gaps)
    task.details |= {"gap_adj_sd_years": gaps["gap_adj"].std(), "age_kind": age_kind_of(gaps)}


def _export(task: Task) -> None:
    workspace = task.workspace
    for step, name in (("clock", "metrics.csv"), ("age_gaps", "age_gaps.csv")):
        write_csv(workspace.read_table(step), task.output(name))
    for slug, path in workspace.files("clock", ".clock").items():
        shutil.copyfile(path, task.output(f"clocks/{slug}.clock"))
    tissues = {tissue.casefold() for tissue in tissue_names(workspace).values()}
    if unknown := [
        name for name in workspace.study.clock.tissue_regressors if name.casefold() not in tissues
    ]:
        task.details["notes"] = [f"`tissue_regressors` names tissues without a clock: {first_few(unknown)}"]
    task.details["accuracy"] = workspace.read_table("clock").select(_ACCURACY).to_dicts()
    task.details["folder"] = workspace.artifact(task.step).stem


FEATURES = [
    Feature("slide features", slide_feature_steps, "studies"),
    Feature("clocks", clock_steps, "clocks"),
]
