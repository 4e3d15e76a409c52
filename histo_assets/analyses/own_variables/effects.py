"""Each of the user's variables against each tissue's age gap."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from histo_assets.analyses.gap_tables import ABOUT_GAPS, each_tissue
from histo_assets.analyses.own_variables.question import Question, covariate_words
from histo_assets.analyses.own_variables.read import Contrast, Variable
from histo_assets.errors import first_few
from histo_assets.stats.covariates import column_of, covariate_matrix, only_age
from histo_assets.stats.regression import in_unit, slopes, smallest_detectable, t_tests
from histo_assets.stats.within_donors import within_slope

BETWEEN, WITHIN = "between donors", "within donors"
MIN_DONORS, MIN_CASES = 10, 4
EFFECTS_SCHEMA = pl.Schema(
    dict.fromkeys(("tissue", "variable", "level"), pl.String)
    | {"n_donors": pl.Int64}
    | dict.fromkeys(("effect_years", "low_years", "high_years", "p", "q", "detectable_years"), pl.Float64)
    | dict.fromkeys(("reference", "kind", "comparison"), pl.String)
    | {"n_smaller_group": pl.Int64}
    | dict.fromkeys(("variable_sd", "se_years", "plain_effect_years", "plain_p"), pl.Float64)
    | {"adjusted_for": pl.String}
    | ABOUT_GAPS
)

_LEAST_SHARE_VARYING = 0.1
"""Of donors whose slides differ in a variable, for it to be tested within donors too."""

Tested = list[tuple[Variable, Contrast]]


def variable_effects(question: Question) -> pl.DataFrame:
    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        tables = []
        for covariates, tested in by_covariates(question, rows):
            values = values_of(tested, rows)
            tables += [between_donors(rows, "gap_adj", values, tested, covariates)]
            tables += _within_donors(rows, values, tested, covariates)
        return pl.concat(tables) if tables else None

    return each_tissue(question.gaps, EFFECTS_SCHEMA, test)


def by_covariates(question: Question, rows: pl.DataFrame) -> Iterator[tuple[list[str], Tested]]:
    """Variables that are covariates too each have a model of their own."""
    special = {covariate_words([name]) for name in question.covariates}.union(question.batch_columns)
    groups: dict[str | None, Tested] = {}
    for variable in question.variables:
        tested = groups.setdefault(variable.name if variable.name in special else None, [])
        tested += [(variable, contrast) for contrast in variable.contrasts]
    for tested in groups.values():
        yield question.covariates_of(tested[0][0], rows), tested


def values_of(tested: Tested, rows: pl.DataFrame) -> np.ndarray:
    places = rows["row"].to_numpy()
    return np.stack([contrast.values[places] for _, contrast in tested]).T


def between_donors(
    rows: pl.DataFrame, outcome: str, values: np.ndarray, tested: Tested, covariates: Sequence[str]
) -> pl.DataFrame:
    low, high = _ranges_within_donors(rows, values)
    n_smaller = _smaller_groups(low, high)
    chosen = np.flatnonzero((np.isfinite(low).sum(axis=0) >= MIN_DONORS) & (n_smaller >= MIN_CASES))
    if not len(chosen):
        return pl.DataFrame(schema=_ROW_SCHEMA)
    values = values[:, chosen]
    fits = plain = slopes(rows, outcome, values, covariates)
    if covariates != only_age(covariates):
        plain = slopes(rows, outcome, values, only_age(covariates))
    about = _about([tested[at] for at in chosen], values, n_smaller[chosen], BETWEEN)
    return as_rows(about, fits, plain, covariates)


def _within_donors(
    rows: pl.DataFrame, values: np.ndarray, tested: Tested, covariates: Sequence[str]
) -> list[pl.DataFrame]:
    """For a variable that differs between a donor's slides, as before and after a treatment."""
    low, high = _ranges_within_donors(rows, values)
    n_varying = (high > low).sum(axis=0)
    chosen = np.flatnonzero(n_varying >= max(MIN_CASES + 1, _LEAST_SHARE_VARYING * len(low)))
    if not len(chosen):
        return []
    # The gap is free of age already, and within a donor age would stand for the visit itself.
    others = [name for name in covariates if column_of(name) != "age"]
    gaps, donors = rows["gap_adj"].to_numpy(), rows["donor_id"].rank("dense").to_numpy()

    def fitted(nuisance: np.ndarray) -> pl.DataFrame:
        masks = zip(values[:, chosen].T, np.isfinite(values[:, chosen]).T, strict=True)
        slope, se, freedom = np.array(
            [within_slope(gaps[has], x[has], nuisance[has], donors[has]) for x, has in masks]
        ).T
        return t_tests(slope, se, slope * np.nan, freedom, n_varying[chosen])

    about = _about([tested[at] for at in chosen], values[:, chosen], n_varying[chosen], WITHIN)
    fits, plain = (fitted(covariate_matrix(rows, names)) for names in (others, ()))
    return [as_rows(about, fits, plain, ["donor", *others])]


def _ranges_within_donors(rows: pl.DataFrame, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Donors x variables: the least and the greatest."""
    donors = rows["donor_id"].rank("dense").to_numpy()
    order = np.argsort(donors, kind="stable")
    starts, ordered = np.unique(donors[order], return_index=True)[1], values[order]
    if len(starts) == len(order):
        return ordered, ordered
    return np.fmin.reduceat(ordered, starts), np.fmax.reduceat(ordered, starts)


def _smaller_groups(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The donors off each variable's commonest value: for two levels, those of the rarer one."""
    middles, places = np.sort((low + high).T / 2), np.arange(len(low))
    is_new = np.diff(middles, prepend=np.nan) != 0
    run_so_far = places + 1 - np.maximum.accumulate(places * is_new, axis=1)
    return np.isfinite(middles).sum(axis=1) - run_so_far.max(axis=1)


def _about(tested: Tested, values: np.ndarray, n_smaller: np.ndarray, comparison: str) -> pl.DataFrame:
    labels = [
        (variable.name, contrast.level, contrast.reference, variable.kind) for variable, contrast in tested
    ]
    table = pl.DataFrame(
        labels, dict.fromkeys(("variable", "level", "reference", "kind"), pl.String), orient="row"
    )
    sd = pl.when(pl.col("reference").is_null()).then(pl.Series(np.nanstd(values, axis=0)))
    return table.with_columns(comparison=pl.lit(comparison), n_smaller_group=n_smaller, variable_sd=sd)


_ROW_SCHEMA = pl.Schema(
    {name: kind for name, kind in EFFECTS_SCHEMA.items() if name not in ("tissue", *ABOUT_GAPS)}
)


def as_rows(
    about: pl.DataFrame, fits: pl.DataFrame, plain: pl.DataFrame, covariates: Sequence[str]
) -> pl.DataFrame:
    """One that the covariates explain entirely keeps its plain effect, and has no other."""
    beside = fits.with_columns(
        n_donors="n",
        detectable_years=smallest_detectable(fits),
        plain_effect=plain["effect"],
        plain_p=plain["p"],
        adjusted_for=pl.lit(covariate_words(covariates)),
        q=None,
    )
    return about.hstack(in_unit(beside, "years")).drop_nulls("plain_p").select(*_ROW_SCHEMA).cast(_ROW_SCHEMA)


def untested_notes(question: Question, effects: pl.DataFrame) -> list[str]:
    listed, estimated = (set(rows["variable"]) for rows in (effects, effects.drop_nulls("p")))
    names = [variable.name for variable in question.variables]
    causes = {
        f"following age alone, or having under {MIN_DONORS} donors or {MIN_CASES} in a group": [
            name for name in names if name not in listed
        ],
        "going wholly with a batch or another covariate": [
            name for name in names if name in listed - estimated
        ],
    }
    return [f"Not tested, {cause}: {first_few(found, 20)}" for cause, found in causes.items() if found]
