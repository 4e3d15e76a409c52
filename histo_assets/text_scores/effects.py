"""Which terms go with age and with age gaps, and how far two text models agree."""

import string
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.gap_tables import verdict_of_gap
from histo_assets.stats.covariates import COVARIATES
from histo_assets.stats.linear_algebra import z_scores
from histo_assets.stats.multiple_testing import with_q, with_q_within
from histo_assets.stats.regression import EFFECT_SCHEMA, associate, in_unit
from histo_assets.stats.ridge import fit_ridge

_UNIT = "sd_per_decade"
TERM_EFFECTS_SCHEMA = pl.Schema(
    {"term": pl.String, "predictor": pl.String}
    | in_unit(EFFECT_SCHEMA.to_frame(), _UNIT).schema
    | {"joint_ridge_years_per_sd": pl.Float64, "verdict": pl.String}
)


def term_effects(
    rows: pl.DataFrame, scores: np.ndarray, terms: list[str], covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """One regression for each term, of its z-score on age, `gap_adj` and covariates.

    Beside each effect is the term's weight in one ridge regression of the predictor on all the terms.
    """
    standard = z_scores(scores)
    donors = rows["donor_id"].rank("dense").to_numpy()
    predictors = ("age", "gap_adj")
    joint = fit_ridge(standard, rows.select(predictors).to_numpy(), donors, scaling="standard")
    in_decades = rows.with_columns(pl.col("^(age|gap_adj|expected_age)$") / 10)
    tables = [
        in_unit(associate(in_decades, standard, predictor, (*covariates, "gap_adj")), _UNIT).with_columns(
            term=pl.Series(terms), predictor=pl.lit(predictor), joint_ridge_years_per_sd=weights
        )
        for predictor, weights in zip(predictors, joint.weights.T / joint.scale, strict=True)
    ]
    effects = pl.concat(tables).with_columns(verdict_of_gap(rows, "predictor"))
    return with_q_within("predictor", effects).select(*TERM_EFFECTS_SCHEMA)


def term_agreement(first: np.ndarray, second: np.ndarray, terms: list[str]) -> pl.DataFrame:
    """For each term, Pearson's r between two models across slides, and what might explain it."""
    spreads = {
        f"{which}_score_{name}": summary(scores, axis=0)
        for which, scores in (("first", first), ("second", second))
        for name, summary in (("mean", np.mean), ("sd", np.std))
    }
    table = pl.DataFrame({"term": terms, "r": correlations(first, second), **spreads}, nan_to_null=True)
    return table.hstack(pl.DataFrame([_wording(term) for term in terms]).cast(pl.Float64))


def agreement_causes(agreement: pl.DataFrame) -> pl.DataFrame:
    """One regression of r on all the terms' standardised properties.

    A property that is constant, or that follows from those before it, has no estimate.
    """
    properties = agreement.drop("term", "r").columns
    rows = agreement.rename({"term": "donor_id"}).drop_nulls("r")
    rows = rows.with_columns(pl.Series(name, z_scores(rows[name].to_numpy())) for name in properties)
    kept: list[str] = []
    for name in properties:
        if np.linalg.matrix_rank(rows.select(*kept, name).to_numpy(), rtol=1e-8) > len(kept):
            kept.append(name)
    effects = pl.concat(
        [pl.DataFrame(schema=EFFECT_SCHEMA), *(associate(rows, "r", name, kept) for name in kept)]
    )
    named = with_q(effects).with_columns(property=pl.Series(kept, dtype=pl.String))
    return pl.DataFrame({"property": properties}).join(
        named, on="property", how="left", maintain_order="left"
    )


def age_agreement(age: np.ndarray, first: np.ndarray, second: np.ndarray) -> float | None:
    """The correlation, across terms, between the two models' correlations with age."""
    both = np.column_stack([correlations(scores, age[:, None]) for scores in (first, second)])
    both = both[np.isfinite(both).all(axis=1)]
    r = correlations(both[:, :1], both[:, 1:])[0] if len(both) > 2 else np.nan
    return float(r) if np.isfinite(r) else None


def correlations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Column by column; NaN where either is constant."""
    a, b = z_scores(a), z_scores(b)
    varies = a.any(axis=0) & b.any(axis=0)
    return np.where(varies, (a * b).sum(axis=0) / max(len(a) - 1, 1), np.nan)


def _wording(term: str) -> dict[str, float]:
    words = term.split()
    lengths = np.array([len(word) for word in words])
    shares = np.array(list(Counter(term).values())) / len(term)
    return {
        "n_characters": len(term),
        "n_words": len(words),
        "n_spaces": term.count(" "),
        "n_punctuation": sum(character in string.punctuation for character in term),
        "n_digits": sum(map(str.isdigit, term)),
        "n_capitals": sum(map(str.isupper, term)),
        "word_length_mean": float(lengths.mean()),
        "word_length_max": int(lengths.max()),
        "word_length_sd": float(lengths.std()),
        "unique_word_share": len({word.lower() for word in words}) / len(words),
        "entropy_bits": float(-(shares * np.log2(shares)).sum()),
    }
