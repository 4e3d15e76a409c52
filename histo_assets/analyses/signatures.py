"""Do gene signatures follow biological age more closely than calendar age?"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.association import (
    COVARIATES,
    associate,
    covariate_matrix,
    donor_means,
    in_unit,
    orthonormal_basis,
    residuals,
    with_q,
)
from histo_assets.analyses.enrichment import sets_within
from histo_assets.analyses.expression import Expression
from histo_assets.analyses.gap_tables import each_tissue, effect_schema

SIGNATURE_SCHEMA = effect_schema(dict.fromkeys(("target", "library", "gene_set"), pl.String), "log")
COMPARISON_SCHEMA = pl.Schema(
    {"tissue": pl.String}
    | dict.fromkeys(("slope_ratio", "low_ratio", "high_ratio", "null_ratio", "p", "q"), pl.Float64)
    | {"n_signatures": pl.Int64, "n": pl.Int64, "age_kind": pl.String}
)
_BINS, _RESAMPLES = 25, 1000


def signature_scores(
    expression: Expression, gene_sets: pl.DataFrame
) -> tuple[list[tuple[str, str]], np.ndarray]:
    """Each set's library and name, and donors x sets: the set's mean less that of genes of like expression.

    This is scanpy's `score_genes` with every gene of a bin as a control, and so needs no random draw.
    """
    place = {gene.upper(): at for at, gene in enumerate(expression.genes)}
    ranks = pl.Series(expression.values.mean(axis=0, dtype=np.float64)).rank("min").to_numpy()
    bins = ranks // max(round(len(ranks) / (_BINS - 1)), 1)
    names, weights = [], []
    for name, genes in sets_within(gene_sets, place).items():
        is_member = np.isin(np.arange(len(bins)), [place[gene] for gene in genes])
        if (is_control := np.isin(bins, bins[is_member]) & ~is_member).any():
            names.append(name)
            weights.append((is_member / is_member.sum() - is_control / is_control.sum()).astype(np.float32))
    return names, expression.values @ np.reshape(weights, (len(names), len(bins))).T


def signature_effects(
    gaps: pl.DataFrame,
    expression: Expression,
    gene_sets: pl.DataFrame,
    covariates: Sequence[str] = COVARIATES,
) -> pl.DataFrame:
    """One tissue: change in each score for a year of age, of biological age, and of gap at the same age."""
    names, scores = signature_scores(expression, gene_sets)
    labels = pl.DataFrame(names, schema={"library": pl.String, "gene_set": pl.String}, orient="row")
    but_age = [name for name in covariates if name != "age"]

    def test(rows: pl.DataFrame) -> pl.DataFrame:
        own = scores[rows["place"].to_numpy()]
        return pl.concat(
            in_unit(associate(rows, own, target, adjust_for), "log")
            .hstack(labels)
            .with_columns(target=pl.lit(target))
            for target, adjust_for in {"age": but_age, "age_bio": but_age, "gap_adj": covariates}.items()
        )

    return with_q_by_target(each_tissue(expression.matched(gaps)[0], SIGNATURE_SCHEMA, test))


def with_q_by_target(effects: pl.DataFrame) -> pl.DataFrame:
    """Apart, or the many true effects of age would lower the bar for the gap."""
    return pl.concat([effects.clear(), *map(with_q, effects.partition_by("target"))])


def biological_against_calendar(
    gaps: pl.DataFrame,
    expression: Expression,
    gene_sets: pl.DataFrame,
    covariates: Sequence[str] = COVARIATES,
) -> pl.DataFrame:
    """One tissue: signatures' slopes on biological age over those on age, as a line through the origin.

    A gap that means nothing only blurs age, which gives `null_ratio`, below 1; `p` tests against that.
    Donors are resampled, since overlapping signatures are not independent.
    """
    from scipy.special import ndtr

    names, scores = signature_scores(expression, gene_sets)

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if not names:
            return None
        donors = rows["donor_id"].rank("dense").to_numpy()
        nuisance = covariate_matrix(rows, [name for name in covariates if name != "age"])
        sides = np.column_stack([rows["age"], rows["age_bio"], scores[rows["place"].to_numpy()]])
        sides = residuals(donor_means(sides, donors), orthonormal_basis(donor_means(nuisance, donors)))
        age, biological, n = sides[:, 0], sides[:, 1], len(sides)
        weights = np.vstack(
            [np.ones(n), np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), _RESAMPLES)]
        )
        on_age, on_biological = ((weights * x) @ sides / (weights @ x**2)[:, None] for x in (age, biological))
        ratio = (on_age * on_biological)[:, 2:].sum(axis=1) / (on_age[:, 2:] ** 2).sum(axis=1)
        excess = ratio - on_biological[:, 0]
        low, high = np.quantile(ratio[1:], [0.025, 0.975])
        p = 2 * ndtr(-abs(excess[0]) / excess[1:].std())
        result = {
            "slope_ratio": ratio[0],
            "low_ratio": low,
            "high_ratio": high,
            "null_ratio": on_biological[0, 0],
            "p": p,
        }
        return with_q(pl.DataFrame(result).fill_nan(None).with_columns(n_signatures=len(names), n=n))

    return each_tissue(expression.matched(gaps)[0], COMPARISON_SCHEMA, test)
