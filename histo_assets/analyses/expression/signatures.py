"""Do gene signatures follow biological age more closely than calendar age?"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.expression.genes import Expression
from histo_assets.analyses.expression.signature_scores import Signatures, steady_genes
from histo_assets.analyses.gap_tables import ABOUT_GAPS, each_tissue, effect_schema, verdict_of_gap
from histo_assets.stats.covariates import COVARIATES, covariate_matrix, without
from histo_assets.stats.linear_algebra import donor_means, orthonormal_basis, residuals
from histo_assets.stats.multiple_testing import with_q, with_q_within
from histo_assets.stats.regression import associate, in_unit, slopes

SIGNATURE_SCHEMA = effect_schema(
    dict.fromkeys(("target", "library", "gene_set"), pl.String),
    "log",
    dict.fromkeys(("change_p", "competitive_p", "scanpy_effect_log"), pl.Float64) | {"n_genes": pl.Int64},
)
COMPARISON_SCHEMA = pl.Schema(
    {"tissue": pl.String}
    | dict.fromkeys(("slope_ratio", "low_ratio", "high_ratio", "null_ratio"), pl.Float64)
    | dict.fromkeys(("excess", "low_excess", "high_excess", "p", "q"), pl.Float64)
    | {"n_signatures": pl.Int64, "n": pl.Int64}
    | ABOUT_GAPS
)
_RESAMPLES = 1000


def signature_effects(
    gaps: pl.DataFrame,
    expression: Expression,
    gene_sets: pl.DataFrame,
    covariates: Sequence[str] = COVARIATES,
) -> pl.DataFrame:
    """One tissue: change in each score for a year of age, of biological age, and of gap at the same age.

    `change_p` asks whether the set changes beside steady genes, and `competitive_p` whether it changes more,
    that same way, than a random set would. `p` is the larger, so a set must pass both.
    """
    signatures = Signatures.within(expression, gene_sets)
    labels = pl.DataFrame(
        signatures.names, schema={"library": pl.String, "gene_set": pl.String}, orient="row"
    )
    labels = labels.with_columns(n_genes=signatures.members.sum(axis=1))
    but_age = without(covariates, "age")

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if not signatures.names:
            return None
        values = expression.values[rows["place"].to_numpy()]
        steady = signatures.steady_scores(values, steady_genes(rows, values, covariates))
        plain, tables = signatures.scanpy_scores(values), []
        for target, adjust_for in {"age": but_age, "age_bio": but_age, "gap_adj": covariates}.items():
            change, relative, genes = (slopes(rows, y, target, adjust_for) for y in (steady, plain, values))
            change = associate(rows, steady, target, adjust_for).with_columns(change["freedom"])
            effects = _passing_both(change, relative, *signatures.allowances(genes))
            tables.append(in_unit(effects, "log").hstack(labels).with_columns(target=pl.lit(target)))
        return pl.concat(tables).with_columns(verdict_of_gap(rows, "target"))

    return with_q_within("target", each_tissue(expression.matched(gaps)[0], SIGNATURE_SCHEMA, test))


def _passing_both(
    change: pl.DataFrame, relative: pl.DataFrame, margin: np.ndarray, chance_variance: np.ndarray
) -> pl.DataFrame:
    """An intersection-union test. The interval spans both tests' intervals, and so agrees with `p`."""
    from scipy.special import ndtr, stdtr

    effect, own_se, low, high = change["effect", "se", "low", "high"].to_numpy().T
    changed = np.minimum(2 * stdtr(change["freedom"].to_numpy(), (margin - np.abs(effect)) / own_se), 1)
    slope = relative["effect"].to_numpy()
    se = np.sqrt(relative["se"].to_numpy() ** 2 + chance_variance)
    competitive = np.minimum(2 * ndtr(-np.sign(effect) * slope / se), 1)
    return change.with_columns(
        change_p=changed,
        competitive_p=competitive,
        p=np.maximum(changed, competitive),
        low=np.minimum(low - margin, slope - 1.96 * se),
        high=np.maximum(high + margin, slope + 1.96 * se),
        scanpy_effect_log=slope,
    ).fill_nan(None)


def biological_against_calendar(
    gaps: pl.DataFrame,
    expression: Expression,
    gene_sets: pl.DataFrame,
    covariates: Sequence[str] = COVARIATES,
) -> pl.DataFrame:
    """One tissue: signatures' slopes on biological age over those on age, as a line through the origin.

    A gap that means nothing only blurs age, which gives `null_ratio`, below 1; `p` tests the `excess`.
    Donors are resampled, since overlapping signatures are not independent.
    """
    from scipy.special import ndtr

    signatures = Signatures.within(expression, gene_sets)

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if not signatures.names:
            return None
        values = expression.values[rows["place"].to_numpy()]
        scores = signatures.steady_scores(values, steady_genes(rows, values, covariates))
        donors = rows["donor_id"].rank("dense").to_numpy()
        nuisance = covariate_matrix(rows, without(covariates, "age"))
        sides = np.column_stack([rows["age"], rows["age_bio"], scores])
        sides = residuals(donor_means(sides, donors), orthonormal_basis(donor_means(nuisance, donors)))
        age, biological, n = sides[:, 0], sides[:, 1], len(sides)
        weights = np.vstack(
            [np.ones(n), np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), _RESAMPLES)]
        )
        on_age, on_biological = ((weights * x) @ sides / (weights @ x**2)[:, None] for x in (age, biological))
        ratio = (on_age * on_biological)[:, 2:].sum(axis=1) / (on_age[:, 2:] ** 2).sum(axis=1)
        excess = ratio - on_biological[:, 0]
        low, high = np.quantile(ratio[1:], [0.025, 0.975])
        se = excess[1:].std()
        result = {
            "slope_ratio": ratio[0],
            "low_ratio": low,
            "high_ratio": high,
            "null_ratio": on_biological[0, 0],
            "excess": excess[0],
            "low_excess": excess[0] - 1.96 * se,
            "high_excess": excess[0] + 1.96 * se,
            "p": 2 * ndtr(-abs(excess[0]) / se),
        }
        return with_q(pl.DataFrame(result).fill_nan(None).with_columns(n_signatures=scores.shape[1], n=n))

    return each_tissue(expression.matched(gaps)[0], COMPARISON_SCHEMA, test)
