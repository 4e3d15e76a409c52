"""Terms against age and age gaps, and one text model against another."""

from functools import partial

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_kind_of
from histo_assets.clocks.steps.features import TISSUE, tissue_name, tissue_names
from histo_assets.encoders.steps.named import asset_keys
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import HistoError
from histo_assets.stats.regression import EFFECT_SCHEMA
from histo_assets.store.digests import digest
from histo_assets.store.names import safe_key
from histo_assets.text_scores import effects as text_terms
from histo_assets.text_scores.settings import TextSettings

_EFFECTS = {"tissue": pl.String, "model": pl.String, **text_terms.TERM_EFFECTS_SCHEMA, "age_kind": pl.String}
_AGE_AGREEMENT = pl.Schema(
    {"tissue": pl.String, "n_slides": pl.Int64, "r": pl.Float64, "age_kind": pl.String}
)


def text_analysis_steps(settings: TextSettings) -> list[Step]:
    step, models = partial(Step, group="text"), list(asset_keys(settings.models))
    steps = [
        step(
            "text_effects",
            description="Each term's change with age and with the age gap, in each tissue.",
            build=partial(_effects, models),
            scope=TISSUE,
            deps=("text_scores", "cohort", "age_gaps"),
            parts_read={"text_scores": _scores_part, "cohort": lambda *place: _tissue_rows(*place).rows()},
            settings=lambda workspace, _: [
                models,
                workspace.study.clock.min_donors,
                workspace.study.analysis.adjust_for,
            ],
            table="text_effects",
            schema=_EFFECTS,
            shown=(
                Shown(
                    "Histological terms",
                    "A positive effect means that a text model finds slides more like the term as age, or "
                    "the age gap (gap_adj), rises.",
                    figures_of="text_heatmap",
                    labels=("tissue", "model", "predictor", "term"),
                    columns=("effect_sd_per_decade", "q", "n"),
                    order=("p",),
                    share=Sharing(("n",)),
                ),
                Shown(
                    "Terms in each tissue",
                    "Each point is a term: the further right, the more it rises, and the higher, the surer.",
                ),
            ),
            shows_donors=False,
        ),
        step(
            "text_heatmap",
            description="The strongest terms' effects across tissues.",
            build=_heatmap,
            deps=("text_effects",),
            shows_donors=False,
        ),
    ]
    agreement = [
        step(
            "text_agreement",
            description="For each term, the correlation between two text models across slides.",
            build=partial(_agreement, models[:2]),
            deps=("text_scores",),
            settings=lambda *_: models[:2],
            table="text_agreement",
            shows_donors=False,
        ),
        step(
            "text_agreement_causes",
            description="Which properties of a term explain the models' agreement on it.",
            build=partial(_causes, models[:2]),
            deps=("text_agreement",),
            settings=lambda *_: models[:2],
            table="text_agreement_causes",
            schema={"property": pl.String, **EFFECT_SCHEMA},
            shown=(
                Shown(
                    "Agreement between text models",
                    "The histogram has each term's correlation between two models; right of zero, a "
                    "property of terms goes with better agreement.",
                    labels=("property",),
                    columns=("effect", "p"),
                    order=("p",),
                ),
            ),
        ),
        step(
            "text_age_agreement",
            description="For each tissue, whether the two models link the same terms to age.",
            build=partial(_age_agreement, models[:2]),
            deps=("text_scores", "cohort"),
            settings=lambda workspace, _: [models[:2], workspace.study.clock.min_donors],
            table="text_age_agreement",
            schema=_AGE_AGREEMENT,
            shown=(
                Shown(
                    "Agreement on terms of age",
                    "An r near 1 means that both text models link the same terms to age.",
                    labels=("tissue",),
                    columns=("r", "n_slides"),
                ),
            ),
        ),
    ]
    return steps + (agreement if len(models) > 1 else [])


def _table(workspace: Workspace, name: str) -> pl.DataFrame:
    return workspace.remember(("text", name), lambda: workspace.read_table(name))


def _tissue_rows(workspace: Workspace, key: str) -> pl.DataFrame:
    return (
        _table(workspace, "cohort")
        .filter(pl.col("tissue") == tissue_names(workspace).get(key, ""))
        .sort("slide_id")
    )


def _scores_part(workspace: Workspace, key: str) -> object:
    """What the tissue's scores are made from, which is quicker to look up than they are to read."""
    steps = workspace.steps
    terms, *vectors = (steps[name] for name in steps["text_scores"].deps)
    slides = [safe_key(slide_id) for slide_id in _tissue_rows(workspace, key)["slide_id"]]
    stamps = [workspace.stamp(terms), *(workspace.stamp(step, slide) for step in vectors for slide in slides)]
    return digest([stamp and stamp.digest for stamp in stamps])


def _matrices(
    scores: pl.DataFrame, models: list[str], rows: pl.DataFrame
) -> tuple[pl.DataFrame, list[np.ndarray]]:
    """The rows that all these models scored, and each model's slides x terms."""
    parts = [scores.filter(model=model) for model in models]
    for part in parts:
        rows = rows.join(part, on="slide_id", how="semi")
    rows = rows.sort("slide_id")
    matching = (part.join(rows, on="slide_id", how="semi", maintain_order="left") for part in parts)
    shape = (len(rows), len(_terms(scores)))
    return rows, [
        part.sort("slide_id", maintain_order=True)["score"].to_numpy().reshape(shape) for part in matching
    ]


def _terms(scores: pl.DataFrame) -> list[str]:
    return scores["term"].unique(maintain_order=True).to_list()


def _effects(models: list[str], task: Task) -> None:
    from histo_assets.text_scores.figures import draw_volcanoes

    scores, tissue = _table(task.workspace, "text_scores"), tissue_name(task)
    gaps = task.read_table("age_gaps").select("slide_id", "gap_adj", "expected_age", "batch", "verdict")
    rows, matrices = _matrices(
        scores, models, _tissue_rows(task.workspace, task.key).drop("batch").join(gaps, on="slide_id")
    )
    if (n_donors := rows["donor_id"].n_unique()) < task.workspace.study.clock.min_donors:
        raise HistoError(f"only {n_donors} donors have text scores")
    effects = pl.concat(
        text_terms.term_effects(
            rows, matrix, _terms(scores), task.workspace.study.analysis.adjust_for
        ).with_columns(model=pl.lit(model))
        for model, matrix in zip(models, matrices, strict=True)
    ).with_columns(tissue=pl.lit(tissue), age_kind=pl.lit(age_kind_of(rows)))
    task.write_table(effects.select(*_EFFECTS))
    draw_volcanoes(effects, task.output(".svg"))


def _heatmap(task: Task) -> None:
    from histo_assets.text_scores.figures import draw_heatmap

    effects = task.workspace.read_table("text_effects")
    for (model, predictor), of_model in effects.partition_by("model", "predictor", as_dict=True).items():
        draw_heatmap(of_model, task.output(f"/{model}.{predictor}.svg"))


def _agreement(models: list[str], task: Task) -> None:
    scores = task.read_table("text_scores")
    _, (first, second) = _matrices(scores, models, scores.select("slide_id").unique())
    agreement = text_terms.term_agreement(first, second, _terms(scores))
    task.write_table(agreement)
    task.details |= {"first": models[0], "second": models[1], "median_r": agreement["r"].median()}


def _causes(models: list[str], task: Task) -> None:
    from histo_assets.text_scores.figures import draw_agreement

    agreement = task.read_table("text_agreement")
    task.write_table(causes := text_terms.agreement_causes(agreement))
    draw_agreement(agreement, causes, models, task.output(".svg"))


def _age_agreement(models: list[str], task: Task) -> None:
    rows, matrices = _matrices(task.read_table("text_scores"), models, task.read_table("cohort"))
    found = []
    for of_tissue in rows.with_row_index().sort("tissue", "index").partition_by("tissue"):
        if of_tissue["donor_id"].n_unique() >= task.workspace.study.clock.min_donors:
            r = text_terms.age_agreement(
                of_tissue["age"].to_numpy(), *(matrix[of_tissue["index"]] for matrix in matrices)
            )
            found.append((of_tissue["tissue"][0], len(of_tissue), r, age_kind_of(of_tissue)))
    task.write_table(pl.DataFrame(found, _AGE_AGREEMENT, orient="row"))
