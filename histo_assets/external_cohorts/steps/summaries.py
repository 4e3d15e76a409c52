"""What follows from the scores: each cohort's table and figure, and the tables of all cohorts."""

from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from histo_assets.clocks.clock import SYNTHETIC_CLOCK, Clock
from histo_assets.clocks.cohort_shift import with_cohort_shift
from histo_assets.clocks.recalibration import RECALIBRATION_SCHEMA, recalibrated
from histo_assets.clocks.scoring import SCORES_SCHEMA, Expectation, with_gaps
from histo_assets.clocks.settings import CLOCK_SUFFIX
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import State, Workspace
from histo_assets.errors import HistoError, first_few
from histo_assets.external_cohorts.agreement import AGREEMENT_SCHEMA, agreement, cautions, describe
from histo_assets.external_cohorts.figures import can_draw_agreement, draw_agreement
from histo_assets.external_cohorts.steps.cohorts import Cohort
from histo_assets.external_cohorts.steps.history import read_history, record_files
from histo_assets.external_cohorts.variance import COHORT_VARIANCE_SCHEMA, age_in_features
from histo_assets.store.exports import write_csv
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.matching import match

_COHORT_AND_CLOCK = {"cohort": pl.String(), "clock": pl.String()}
_SCORES = pl.Schema(
    _COHORT_AND_CLOCK
    | SCORES_SCHEMA
    | {"tissue": pl.String, "is_tissue_matched": pl.Boolean}
    | RECALIBRATION_SCHEMA
    | {"scored_at": pl.Datetime("us"), "is_latest": pl.Boolean}
)
_AGREEMENT = pl.Schema(
    _COHORT_AND_CLOCK | {"clock_version": pl.String, "is_tissue_matched": pl.Boolean} | AGREEMENT_SCHEMA
)
_VARIANCE = pl.Schema({"cohort": pl.String, "encoder": pl.String} | COHORT_VARIANCE_SCHEMA)
_TABLES = {
    "scores": (_SCORES, "Every score of every external slide, with its clock's version. See `is_latest`."),
    "agreement": (_AGREEMENT, "Each cohort's shift, Bland-Altman agreement and calibration, by clock."),
    "variance": (_VARIANCE, "How much of each cohort's features age explains, and its own clock's accuracy."),
}
_SHOWN = {
    "scores": (
        Shown(
            "Scores",
            "Each slide has its latest predicted age, and the lower and upper ends of a 90% interval.",
            labels=("cohort", "clock", "slide_id"),
            columns=("status", "age", "predicted_age", "lower", "upper", "gap_adj"),
            where={"is_latest": True},
        ),
    ),
    "variance": (
        Shown(
            "Age in each cohort's features",
            "Where age explains more variance than chance does, the cohort's slides carry age "
            "even if the study's clocks transfer badly.",
            labels=("cohort",),
            columns=(
                "variance_share",
                "chance_variance_share",
                "own_clock_mae_years",
                "baseline_mae_years",
                "n_donors",
            ),
            share=Sharing(("n_donors",)),
        ),
    ),
}
_CLOCK_FILE_NAME = pl.col("clock").str.replace(rf"^.*[/\\]([^/\\]*\{CLOCK_SUFFIX})$", "$1")


def summary_steps(cohorts: list[Cohort]) -> list[Step]:
    of_cohorts = [
        Step(
            cohort.table_step,
            "external",
            f"scores.csv, agreement.csv and plots of the cohort {cohort.name}, in {cohort.folder}.",
            build=partial(_summarise, cohort),
            optional_deps=(cohort.scoring_step,),
            settings=partial(_settings, cohort),
            version=2,
            stem=f"{cohort.folder}/",
            known_files=lambda _: [f"{name}.csv" for name in _TABLES],
            shown=(
                Shown(
                    f"Cohort {cohort.name}",
                    "Bias is predicted minus true age, which another scanner or stain can shift by years; "
                    "a slope below 1 pulls ages towards the mean.",
                    file="tables/agreement.parquet",
                    labels=("clock",),
                    columns=(
                        "n_slides",
                        "n_far_from_training",
                        "mae_years",
                        "bias_years",
                        "slope",
                        "pearson_r",
                        "recalibrated_mae_years",
                    ),
                    # A count of slides far from training may be small, and a clock may be named by its path.
                    share=Sharing(
                        ("n_donors",), rewritten=(_CLOCK_FILE_NAME,), without=("n_far_from_training",)
                    ),
                ),
            ),
        )
        for cohort in cohorts
    ]
    shared = [
        Step(
            f"cohort_{name}",
            "external",
            description,
            build=partial(_gather, name),
            optional_deps=tuple(step.name for step in of_cohorts),
            table=f"cohort_{name}",
            schema=schema,
            shown=_SHOWN.get(name, ()),
        )
        for name, (schema, description) in _TABLES.items()
    ]
    return of_cohorts + shared


def _settings(cohort: Cohort, workspace: Workspace, _key: str) -> object:
    settings = cohort.settings
    return [
        [cohort.name, settings.tissue, settings.recalibrate, settings.age_maps, workspace.study.clock.seed],
        [
            list(cohort.clock_names),
            cohort.contents(workspace).fault,
            workspace.file_digest(settings.metadata),
            settings.columns,
        ],
        [_unscored(cohort, workspace), [path.name for path in record_files(workspace, cohort)]],
    ]


def _unscored(cohort: Cohort, workspace: Workspace) -> list[str]:
    step = workspace.steps[cohort.scoring_step]
    settled = set(workspace.keys(step.scope))
    return [
        arrival.file.slide_id
        for key, arrival in cohort.contents(workspace).arrivals.items()
        if key not in settled or workspace.state(step, key) not in (State.FRESH, State.FAILED)
    ]


def _summarise(cohort: Cohort, task: Task) -> None:
    workspace, contents = task.workspace, cohort.contents(task.workspace)
    if contents.fault:
        raise HistoError(f"Cohort {cohort.name}: {contents.fault}")
    history, notes = _with_metadata(cohort, workspace), list(contents.notes)
    if not contents.arrivals:
        notes.append(f"there is no slide in {cohort.settings.source}")
    latest, rows, drawable, clocks = [], [], {}, {}
    with suppress(HistoError):  # The step that scores the slides names a clock that is not ready.
        clocks = cohort.clocks(workspace)
    for (clock,), scores in history.filter("is_latest").group_by("clock", maintain_order=True):
        if current := clocks.get(str(clock)):
            scores = _with_shift(scores, current)
            notes += [f"{clock} clock: {SYNTHETIC_CLOCK}"] * bool(current.card.is_synthetic)
        notes = [f"{clock} clock: {line}" for line in cautions(scores)] + notes
        if cohort.settings.recalibrate:
            scores = _recalibrated(scores, notes)
        latest.append(scores)
        # Two versions of a clock may err differently, so their scores are not pooled.
        for (version,), part in scores.group_by("clock_version", maintain_order=True):
            summary = agreement(part)
            is_matched = None if part["is_tissue_matched"].has_nulls() else part["is_tissue_matched"].all()
            labels = {"clock": clock, "clock_version": version, "is_tissue_matched": is_matched}
            rows.append(summary | labels | {"cohort": cohort.name})
            notes += [f"{clock} clock: {line}" for line in describe(summary)]
            if can_draw_agreement(part):
                drawable[f"{clock} clock ({version})"] = part
    parts = [_SCORES.to_frame(), *latest, _failures(cohort, workspace), history.filter(~pl.col("is_latest"))]
    table = pl.concat(parts, how="diagonal").with_columns(cohort=pl.lit(cohort.name))
    table = table.select(*_SCORES).sort("slide_id", "clock", "scored_at", nulls_last=True)
    tables = {
        "scores": table,
        "agreement": pl.DataFrame(rows, schema=_AGREEMENT),
        "variance": _variance(cohort, history, workspace.study.clock.seed),
    }
    for name, part in tables.items():
        part.write_parquet(task.output(f"tables/{name}.parquet"))
        write_csv(
            part.filter("is_latest").drop("is_latest") if part is table else part, task.output(f"{name}.csv")
        )
    if drawable:
        draw_agreement(drawable, task.output("agreement.svg"))
    if unscored := _unscored(cohort, workspace):
        notes.append(
            f"waiting, as still being copied or yet to be scored: {len(unscored):,} ({first_few(unscored)})"
        )
    if cohort.settings.metadata:
        slide_ids = list(dict.fromkeys([*table["slide_id"], *unscored]))
        notes += match(slide_ids, contents.listed).describe()[1:]
    notes.append(f"{history['slide_id'].n_unique():,} slide(s) scored; see {cohort.folder}/scores.csv")
    if cohort.settings.age_maps:
        notes.append(f"age maps are in artifacts/{cohort.scoring_step}")
    task.details |= {"rows": len(table), "notes": [f"Cohort {cohort.name}: {note}" for note in notes]}


def _with_metadata(cohort: Cohort, workspace: Workspace) -> pl.DataFrame:
    """The history. A slide's latest score is its current one or, if it has none, its most recent."""
    current = workspace.read_table(cohort.scoring_step).get_column(
        "score_id", default=pl.Series([], dtype=pl.String)
    )
    known = cohort.contents(workspace).metadata.select("slide_id", "donor_id", "tissue", "age", "age_kind")
    history = read_history(workspace, cohort).join(known, on="slide_id", how="left")
    history = pl.concat(
        [history.clear(), *map(_with_gaps, history.partition_by("expectation"))], how="diagonal"
    )
    history = history.sort("clock", "slide_id", pl.col("score_id").is_in(current.to_list()), "scored_at")
    tissue = pl.col("tissue").fill_null(pl.lit(cohort.settings.tissue, pl.String))
    trained_on = pl.col("training_tissues").list.eval(pl.element().str.to_lowercase())
    organs = trained_on.list.eval(pl.element().str.split(" - ").list.first())
    is_failed = pl.col("slide_id").is_in(_failures(cohort, workspace)["slide_id"].to_list())
    return history.with_columns(
        pl.col("scored_at").dt.replace_time_zone(None),
        tissue=tissue,
        gap=pl.col("predicted_age") - pl.col("age"),
        is_tissue_matched=pl.when(tissue.is_not_null()).then(
            trained_on.list.concat(organs).list.contains(tissue.str.to_lowercase())
        ),
        is_latest=pl.struct("clock", "slide_id").is_last_distinct()
        & pl.col("clock").is_in(list(cohort.clock_names))
        & ~is_failed,
    )


def _with_gaps(scores: pl.DataFrame) -> pl.DataFrame:
    """Scores of format 1 do not say what their clock expected."""
    stored = scores["expectation"][0]
    return with_gaps(scores, Expectation.model_validate_json(stored)) if stored else scores


def _with_shift(scores: pl.DataFrame, clock: Clock) -> pl.DataFrame:
    current = scores.filter(clock_version=clock.version)
    values = np.array(current["features"].to_list()).reshape(len(current), len(clock.card.feature_names))
    return with_cohort_shift(scores, clock, SlideFeatures(current, values, clock.card.feature_names))


def _failures(cohort: Cohort, workspace: Workspace) -> pl.DataFrame:
    """A row for each slide that is itself at fault."""
    arrivals = cohort.contents(workspace).arrivals
    schema = dict.fromkeys(("slide_id", "status", "reason"), pl.String)
    earlier = workspace.artifact(workspace.steps[cohort.table_step]).path("tables/scores.parquet")
    if not arrivals and earlier.exists():
        # An empty folder may be an unmounted one, so nothing leaves the table.
        failed = pl.read_parquet(earlier, glob=False).filter(pl.col("predicted_age").is_null())
        return failed.select(*schema, "is_latest")
    rows = [
        (arrivals[key].file.slide_id, status, str(stamp.error).removeprefix(f"{status}: "))
        for key, stamp in workspace.stamps(cohort.scoring_step, State.FAILED).items()
        if (status := stamp.details.get("status"))
    ]
    return pl.DataFrame(rows, schema=schema, orient="row").with_columns(is_latest=True)


def _recalibrated(scores: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    versions = []
    for of_version in scores.partition_by("clock_version"):
        try:
            versions.append(recalibrated(of_version))
        except HistoError as error:
            notes.append(f"{of_version['clock'][0]} clock: {error}")
            versions.append(of_version)
    return pl.concat(versions, how="diagonal")


def _variance(cohort: Cohort, history: pl.DataFrame, seed: int) -> pl.DataFrame:
    rows = []
    for of_recipe in history.filter("is_latest", pl.col("age").is_not_null()).partition_by("recipe_id"):
        slides = of_recipe.unique("slide_id", keep="first", maintain_order=True)
        if row := age_in_features(np.array(slides["features"].to_list()), slides, seed):
            rows.append(row | {"cohort": cohort.name, "encoder": slides["encoder"][0]})
    return pl.DataFrame(rows, schema=_VARIANCE)


def _gather(name: str, task: Task) -> None:
    files = [
        path
        for dep in task.step.all_deps
        for path in task.workspace.files(dep, f"tables/{name}.parquet").values()
    ]
    tables = [pl.read_parquet(path, glob=False) for path in files]
    task.write_table(pl.concat([_TABLES[name][0].to_frame(), *tables]))
