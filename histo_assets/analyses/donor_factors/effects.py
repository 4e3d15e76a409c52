"""Which of a donor's traits, habits and diseases go with older-looking tissues?"""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.donor_factors.matrix import CORE_FACTORS, factors_of
from histo_assets.analyses.gap_tables import each_tissue, effect_schema
from histo_assets.analyses.pathology.effects import PATHOLOGY_SCHEMA, count_donors, flag_effects
from histo_assets.stats.covariates import COVARIATES, covariate_matrix
from histo_assets.stats.linear_algebra import donor_means, orthonormal_basis, residuals, z_scores
from histo_assets.stats.multiple_testing import with_q
from histo_assets.stats.regression import associate, in_unit
from histo_assets.stats.ridge import dual_ridge

BOTH_SEXES = "both"
_TERMS = dict.fromkeys(("factor", "label", "factor_group"), pl.String) | {"n_cases": pl.Int64}
FACTOR_SCHEMA = effect_schema(
    {"sex": pl.String, **_TERMS},
    "years",
    {"has_few_cases": pl.Boolean} | dict.fromkeys(("ridge_years", "ridge_p", "ridge_q"), pl.Float64),
)
_MIN_CASES, _FEW_CASES = 4, 10
_ALPHAS = np.logspace(-1, 4, 16)


def factor_effects(
    gaps: pl.DataFrame,
    factors: pl.DataFrame,
    covariates: Sequence[str] = COVARIATES,
    *,
    excluded: Collection[str] = (),
    min_donors: int = 20,
    permutations: int = 1000,
) -> pl.DataFrame:
    """Years of gap with a flag or level, or for an SD of a number: in each sex, and in both together.

    `effect_years` takes each factor alone. `ridge_years` takes all together, and is shrunk towards zero.
    """
    unwanted = [*CORE_FACTORS, *excluded]
    factors = factors.filter(pl.col("factor_group") != "death", ~pl.col("factor").is_in(unwanted))

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        sexes = rows["sex"].drop_nulls().unique().sort().to_list()
        strata = {BOTH_SEXES: rows} | {sex: rows.filter(sex=sex) for sex in sexes}
        tables = [
            effects.with_columns(sex=pl.lit(sex))
            for sex, stratum in strata.items()
            if stratum["donor_id"].n_unique() >= min_donors
            and (effects := _stratum(stratum, factors, covariates, permutations)) is not None
        ]
        return pl.concat(tables) if tables else None

    return with_q_by_sex(each_tissue(gaps, FACTOR_SCHEMA, test))


def with_q_by_sex(effects: pl.DataFrame) -> pl.DataFrame:
    """The sexes apart and together test the same donors, so each is a family of its own."""
    families = [
        with_q(family).with_columns(ridge_q=with_q(family.with_columns(p="ridge_p"))["q"])
        for family in effects.partition_by("sex")
    ]
    return pl.concat([effects.clear(), *families])


def morbidity_effects(
    gaps: pl.DataFrame, factors: pl.DataFrame, min_cases: int = 10, covariates: Sequence[str] = COVARIATES
) -> pl.DataFrame:
    """As `pathology_effects`, with the donor's diseases for categories."""

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if not (found := factors_of(factors.filter(factor_group="morbidity"), rows["donor_id"].to_list())):
            return None
        flags = np.hstack([factor.values for factor in found])
        return flag_effects(rows, [factor.label for factor in found], flags, min_cases, covariates)

    return each_tissue(gaps, PATHOLOGY_SCHEMA, test)


def _stratum(
    rows: pl.DataFrame, factors: pl.DataFrame, covariates: Sequence[str], permutations: int
) -> pl.DataFrame | None:
    terms: list[tuple[str, str, str, int | None]] = []
    columns = []
    for factor in factors_of(factors, rows["donor_id"].to_list()):
        if factor.kind == "number":
            terms.append((factor.name, f"{factor.label}, per SD", factor.group, None))
            columns.append(z_scores(factor.values[:, 0]))
            continue
        cases, others = (count_donors(rows, factor.values == answer) for answer in (1, 0))
        labels = [f"{factor.label}: {level}" for level in factor.levels] or [factor.label]
        # The commonest level is what the others are compared with.
        reference = cases.argmax() if factor.levels else None
        for at, label in enumerate(labels):
            if at != reference and min(cases[at], others[at]) >= _MIN_CASES:
                terms.append((factor.name, label, factor.group, int(cases[at])))
                columns.append(factor.values[:, at])
    if not terms:
        return None
    values = np.column_stack(columns)
    slopes, p = _joint_ridge(rows, values, covariates, permutations)
    return (
        pl.DataFrame(terms, schema=_TERMS, orient="row")
        .hstack(in_unit(associate(rows, "gap_adj", values, covariates), "years"))
        .with_columns(has_few_cases=pl.col("n_cases") < _FEW_CASES, ridge_years=slopes, ridge_p=p, ridge_q=p)
        .drop_nulls("p")
    )


def _joint_ridge(
    rows: pl.DataFrame, values: np.ndarray, covariates: Sequence[str], permutations: int
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and two-sided permutation p-values. The intercept and covariates go unpenalised."""
    donors = rows["donor_id"].rank("dense").to_numpy()
    basis = orthonormal_basis(donor_means(covariate_matrix(rows, covariates), donors))
    filled = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    x, y = (
        residuals(donor_means(side, donors), basis) for side in (filled, rows.select("gap_adj").to_numpy())
    )
    dual, alpha = dual_ridge(x, y, basis, _ALPHAS)
    # Residuals lost the covariates' share of the noise, which shuffling would otherwise leave out twice.
    restored = y * np.sqrt(len(y) / max(len(y) - basis.shape[1], 1))
    shuffled = np.random.default_rng(0).permuted(np.tile(restored, permutations), axis=0)
    slopes, by_chance = x.T @ dual, x.T @ dual_ridge(x, shuffled, basis, alpha)[0]
    return slopes[:, 0], (1 + (np.abs(by_chance) >= np.abs(slopes)).sum(axis=1)) / (1 + permutations)
