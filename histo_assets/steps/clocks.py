"""Per-tissue steps, clock and age gaps, and their export for people."""

import shutil
from contextlib import suppress

import polars as pl

from histo_assets.api.outputs import clock_files
from histo_assets.clocks.clock import write_clock
from histo_assets.clocks.cohorts import age_kind_of, split_by_tissue
from histo_assets.clocks.fitting import METRICS_SCHEMA, TissueFit, fit_tissue
from histo_assets.clocks.gaps import AGE_GAPS_SCHEMA, age_gaps
from histo_assets.errors import HistoError, first_few
from histo_assets.steps.slide_features import (
    TISSUE,
    clock_features,
    read_slide_features,
    tissue_name,
    tissue_names,
)
from histo_assets.steps.step import Step, Work
from histo_assets.steps.workspace import Workspace
from histo_assets.store.exports import write_csv
from histo_assets.study import Study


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
            table="clock_metrics",
            schema=METRICS_SCHEMA,
        ),
        Step(
            "age_gaps",
            "clocks",
            "Predicted minus true age of each slide, out of fold. `gap_adj` is free of the trend with age.",
            build=_gaps,
            scope=TISSUE,
            deps=("clock",),
            table="age_gaps",
            schema=AGE_GAPS_SCHEMA,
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


def tissue_rows(work: Work) -> pl.DataFrame:
    """The slides that this partition's clock learns from."""
    tissue = tissue_name(work)
    rows = read_slide_features(work).obs.filter(tissue=tissue)
    return split_by_tissue(rows, work.workspace.study.clock)[0][tissue]


def _fit(work: Work) -> None:
    write_fit(work, fit_tissue(read_slide_features(work), tissue_rows(work), work.workspace.study.clock))


def write_fit(work: Work, fit: TissueFit) -> None:
    write_clock(fit.clock, work.output(".clock"))
    fit.predictions.write_parquet(work.output(".predictions.parquet"))
    fit.metrics.write_parquet(work.output(".parquet"))
    work.facts |= fit.clock.card.metrics


def _gaps(work: Work) -> None:
    gaps = age_gaps(pl.read_parquet(work.input("clock", ".predictions.parquet"), glob=False))
    work.write_table(gaps)
    work.facts |= {"gap_adj_sd_years": gaps["gap_adj"].std(), "age_kind": age_kind_of(gaps)}


def _export(work: Work) -> None:
    workspace = work.workspace
    for step, name in (("clock", "metrics.csv"), ("age_gaps", "age_gaps.csv")):
        write_csv(workspace.read_table(step), work.output(name))
    for slug, path in workspace.files("clock", ".clock").items():
        shutil.copyfile(path, work.output(f"clocks/{slug}.clock"))
    tissues = {tissue.casefold() for tissue in tissue_names(workspace).values()}
    if unknown := [
        name for name in workspace.study.clock.tissue_regressors if name.casefold() not in tissues
    ]:
        work.facts["notes"] = [f"`tissue_regressors` names tissues without a clock: {first_few(unknown)}"]
    work.facts["folder"] = workspace.artifact(work.step).stem
