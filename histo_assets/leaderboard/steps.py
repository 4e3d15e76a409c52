"""Every encoder's clocks, side by side."""

import polars as pl

from histo_assets.clocks.steps.features import TISSUE, read_slide_features, tissue_name, tissue_names
from histo_assets.encoders.settings import FINE_TUNED
from histo_assets.encoders.steps.named import encoder_keys, encoder_spec, named_spec
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.slides.steps import HAS_SLIDES
from histo_assets.stats.paired import PAIRED_SCHEMA
from histo_assets.study import Study

_RANKING = pl.Schema(
    {"encoder" if name == "model" else name: kind for name, kind in PAIRED_SCHEMA.items()}
    | {
        "rank": pl.Int64,
        "age_kind": pl.String,
        "n_donors_tuned_on": pl.Int64,
        "may_have_seen_gtex": pl.Boolean,
    }
)


def leaderboard_steps(study: Study) -> list[Step]:
    return [
        Step(
            "encoder_clocks",
            "models",
            "Each encoder's error in each tissue, on identical slides and folds, with paired intervals.",
            build=_compare,
            scope=TISSUE,
            deps=tuple(f"slide_features/{key}" for key in encoder_keys(study)),
            settings=_settings,
            table="encoder_clocks",
            schema={"tissue": pl.String, **_RANKING},
        ),
        Step(
            "encoder_leaderboard",
            "models",
            "The encoders ranked by their error over all tissues.",
            build=_rank,
            deps=("encoder_clocks",),
            settings=lambda *_: study.clock.seed,
            table="encoder_leaderboard",
            schema=_RANKING,
            shown=(
                Shown(
                    "Encoders",
                    "An encoder differs from the reference only where the interval of its difference "
                    "leaves out zero.",
                    labels=("encoder", "reference"),
                    columns=(
                        "mae_years",
                        "difference_years",
                        "n_donors",
                        "n_donors_tuned_on",
                        "may_have_seen_gtex",
                    ),
                    order=("rank",),
                    share=Sharing(("n_donors",)),
                ),
            ),
            shows_donors=False,
        ),
    ]


def _settings(workspace: Workspace, key: str) -> object:
    study = workspace.study
    clock = study.clock.for_tissue(tissue_names(workspace).get(key))
    # What an encoder was trained on changes no feature, so nothing upstream stands for it.
    specs = [named_spec(study, name) for name in encoder_keys(study).values() if name != FINE_TUNED]
    training = [(spec.training_donors, spec.may_have_seen_gtex) for spec in specs]
    return [clock.model_dump(exclude={"permutations"}), training]


def _compare(task: Task) -> None:
    from histo_assets.leaderboard.ranking import predictions_by_encoder

    study, tissue = task.workspace.study, tissue_name(task)
    features = {key: read_slide_features(task, f"slide_features/{key}") for key in encoder_keys(study)}
    predictions = predictions_by_encoder(features, tissue, study.clock)
    predictions.write_parquet(task.output(".predictions.parquet"))
    task.write_table(_ranking(task, predictions).select(pl.lit(tissue).alias("tissue"), pl.all()))


def _rank(task: Task) -> None:
    from histo_assets.leaderboard.figures import draw_leaderboard

    files = list(task.workspace.files("encoder_clocks", ".predictions.parquet").values())
    ranking = _ranking(task, pl.read_parquet(files, glob=False, hive_partitioning=False))
    task.write_table(ranking)
    draw_leaderboard(ranking, task.workspace.read_table("encoder_clocks"), task.output(".svg"))
    task.details["mae_years"] = dict(ranking.select("encoder", "mae_years").rows())
    task.details["notes"] = [
        f"Leaderboard: {encoder} was tuned, on organ labels, with {n:,} of the donors that it is scored on."
        for encoder, n in ranking.select("encoder", "n_donors_tuned_on").rows()
        if n
    ]


def _ranking(task: Task, predictions: pl.DataFrame) -> pl.DataFrame:
    from histo_assets.leaderboard.ranking import rank_encoders

    study, donors = task.workspace.study, set(predictions["donor_id"])
    ranking = rank_encoders(predictions, study.clock.seed)
    specs = [encoder_spec(task.workspace, encoder_keys(study)[key]) for key in ranking["encoder"]]
    return ranking.with_columns(
        n_donors_tuned_on=pl.Series([len(donors.intersection(spec.training_donors)) for spec in specs]),
        may_have_seen_gtex=pl.Series([spec.may_have_seen_gtex for spec in specs]),
    )


FEATURES = [
    Feature(
        "encoder leaderboard",
        leaderboard_steps,
        "models",
        "Models",
        needs=(
            HAS_SLIDES,
            Need(lambda study: len(encoder_keys(study)) > 1, "List a second encoder under [embedding]."),
        ),
        assets=("encoder_*",),
    ),
]
