"""Do people with a disease have older-looking organs, going by their blood?"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from histo_assets.blood.case_control import HEALTHY
from histo_assets.blood.model import BloodModel
from histo_assets.blood.scoring import OK, score_counts
from histo_assets.blood.settings import DiseaseSettings
from histo_assets.errors import HistoError
from histo_assets.stats.multiple_testing import with_q
from histo_assets.tables.counts import Counts
from histo_assets.tables.spelling import organ_of

MIN_GROUP = 3
"""Cases, and controls, that a series needs to be compared."""

_STRATUM = ["series", "material"]
_TEST = ("effect_years", "low_years", "high_years", "p")
_CALLS = ("auroc", "ppv", "prevalence", "sensitivity", "specificity")
_COUNTS = {"n_cases": pl.Int64, "n_controls": pl.Int64}
_MARKS = {"beats_null": pl.Boolean, "age_kind": pl.String}
GAPS_SCHEMA = pl.Schema(
    dict.fromkeys(("series", "material", "disease", "subject_id", "organ"), pl.String)
    | {"blood_gap": pl.Float64, "has_age": pl.Boolean, "gene_coverage": pl.Float64}
    | _MARKS
)
SERIES_SCHEMA = pl.Schema(
    dict.fromkeys(("disease", "organ", *_STRATUM), pl.String)
    | _COUNTS
    | dict.fromkeys((*_TEST, *_CALLS), pl.Float64)
    | _MARKS
)
EFFECTS_SCHEMA = pl.Schema(
    {"disease": pl.String, "organ": pl.String, "has_own_controls": pl.Boolean, "n_series": pl.Int64}
    | _COUNTS
    | dict.fromkeys((*_TEST, "q", *_CALLS, "share_with_age", "gene_coverage"), pl.Float64)
    | {f"pooled_{name}": kind for name, kind in _COUNTS.items()}
    | {f"pooled_{name}": pl.Float64 for name in (*_TEST, "q", *_CALLS)}
    | _MARKS
)

Contrast = tuple[np.ndarray, np.ndarray]
"""The gaps of cases, and of their controls."""


def organ_gaps(
    batches: Iterable[Counts], samples: pl.DataFrame, models: Sequence[BloodModel], settings: DiseaseSettings
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each subject and organ, and the samples with too few reads to score."""
    organs = {model.card.tissue: organ_of(model.card.tissue) for model in models}
    skipped = {organ.casefold() for organ in settings.skip_organs}
    models = [model for model in models if organs[model.card.tissue].casefold() not in skipped]
    if not models:
        raise HistoError("Every blood model is of an organ that skip_organs leaves out.")
    # Within a series, those without an age must not be adjusted differently from the rest.
    ages = dict(
        samples.select("sample_id", pl.col("age").fill_null(pl.col("age").mean().over(_STRATUM))).rows()
    )
    scores = pl.concat(
        score_counts(
            counts,
            models,
            np.array([ages[sample] for sample in counts.samples], float),
            settings.min_gene_coverage,
        )
        for counts in batches
    )
    gaps = (
        scores.filter(status=OK)
        .join(samples, on="sample_id", maintain_order="left")
        .group_by(
            *_STRATUM, "disease", "subject_id", organ=pl.col("tissue").replace(organs), maintain_order=True
        )
        .agg(
            pl.col("blood_gap").mean(),
            has_age=pl.col("age").is_not_null().all(),
            gene_coverage=pl.col("gene_coverage").min(),
            beats_null=pl.col("beats_null").all(),
            age_kind=pl.col("age_kind").max(),
        )
    )
    return gaps, scores.filter(pl.col("status") != OK)["sample_id"].unique().sort().to_list()


def series_effects(gaps: pl.DataFrame, threshold_years: float) -> pl.DataFrame:
    """Each disease against the controls of the same series."""
    rows = [
        {"disease": disease, "organ": organ, "series": series, "material": material}
        | compare([contrast], threshold_years)
        | cases.select(*_MARKS).row(0, named=True)
        for disease, organ, cases, controls in _pairs(gaps)
        for (series, material), contrast in _contrasts(cases, controls).items()
    ]
    return pl.DataFrame(rows, schema=SERIES_SCHEMA)


def disease_effects(gaps: pl.DataFrame, threshold_years: float) -> pl.DataFrame:
    """Within series and then combined. `pooled_` columns compare all cases with all controls instead."""
    rows = []
    for disease, organ, cases, controls in _pairs(gaps):
        within = list(_contrasts(cases, controls).values())
        everyone = (cases["blood_gap"].to_numpy(), controls["blood_gap"].to_numpy())
        pooled = compare([everyone], threshold_years) if min(map(len, everyone)) >= MIN_GROUP else {}
        rows.append(
            {"disease": disease, "organ": organ, "has_own_controls": bool(within), "n_series": len(within)}
            | (compare(within, threshold_years) if within else dict.fromkeys(_COUNTS, 0))
            | {"share_with_age": cases["has_age"].mean(), "gene_coverage": cases["gene_coverage"].min()}
            | {f"pooled_{name}": value for name, value in pooled.items()}
            | cases.select(*_MARKS).row(0, named=True)
        )
    effects = with_q(pl.DataFrame(rows, schema=EFFECTS_SCHEMA))
    return effects.with_columns(pooled_q=with_q(effects.select("beats_null", p="pooled_p"))["q"])


def compare(contrasts: Sequence[Contrast], threshold_years: float) -> dict[str, Any]:
    """A two-sided test of the weighted mean difference; with one contrast it is Welch's t-test.

    Weights follow the group sizes alone. Inverse variances, estimated from a few people, would make
    p too small.
    """
    from scipy.special import stdtr, stdtrit

    sizes = np.array([[len(group) for group in contrast] for contrast in contrasts])
    weights = sizes.prod(axis=1) / sizes.sum(axis=1)
    weights /= weights.sum()
    effect = weights @ [cases.mean() - controls.mean() for cases, controls in contrasts]
    variances = np.array([[group.var(ddof=1) for group in contrast] for contrast in contrasts])
    terms = weights[:, None] ** 2 * variances / sizes
    result = {"n_cases": sizes[:, 0].sum(), "n_controls": sizes[:, 1].sum(), "effect_years": effect}
    if se := np.sqrt(terms.sum()):
        freedom = terms.sum() ** 2 / (terms**2 / (sizes - 1)).sum()
        margin = stdtrit(freedom, 0.975) * se
        p = 2 * stdtr(freedom, -abs(effect) / se)
        result |= {"low_years": effect - margin, "high_years": effect + margin, "p": p}
    return result | _calls(contrasts, sizes, threshold_years)


def _calls(contrasts: Sequence[Contrast], sizes: np.ndarray, threshold_years: float) -> dict[str, Any]:
    """AUROC over pairs from one series. The threshold is measured from the mean of that series' controls."""
    wins = true = false = 0
    for cases, controls in contrasts:
        ranked = np.sort(controls)
        wins += (ranked.searchsorted(cases, "left") + ranked.searchsorted(cases, "right")).sum()
        true += int((cases - controls.mean() > threshold_years).sum())
        false += int((controls - controls.mean() > threshold_years).sum())
    n_cases, n_controls = sizes.sum(axis=0)
    return {
        "auroc": wins / 2 / sizes.prod(axis=1).sum(),
        "ppv": true / (true + false) if true + false else None,
        "prevalence": n_cases / (n_cases + n_controls),
        "sensitivity": true / n_cases,
        "specificity": 1 - false / n_controls,
    }


def _pairs(gaps: pl.DataFrame) -> Iterable[tuple[str, str, pl.DataFrame, pl.DataFrame]]:
    ill = gaps.filter(pl.col("disease") != HEALTHY).sort("disease", "organ", *_STRATUM, "subject_id")
    for (disease, organ), cases in ill.partition_by("disease", "organ", as_dict=True).items():
        yield str(disease), str(organ), cases, gaps.filter(disease=HEALTHY, organ=organ)


def _contrasts(cases: pl.DataFrame, controls: pl.DataFrame) -> dict[tuple, Contrast]:
    healthy = controls.partition_by(_STRATUM, as_dict=True)
    return {
        stratum: (stratum_cases["blood_gap"].to_numpy(), healthy[stratum]["blood_gap"].to_numpy())
        for stratum, stratum_cases in cases.partition_by(_STRATUM, as_dict=True).items()
        if min(len(stratum_cases), len(healthy.get(stratum, ()))) >= MIN_GROUP
    }
