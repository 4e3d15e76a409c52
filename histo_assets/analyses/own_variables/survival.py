"""Does the age gap predict an event, such as death, beyond age and sex?"""

import warnings
from typing import Any

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_step
from histo_assets.analyses.gap_tables import ABOUT_GAPS, each_tissue
from histo_assets.analyses.own_variables.question import OWN, Question, covariate_words
from histo_assets.analyses.own_variables.read import SkippedError, read_variable
from histo_assets.analyses.own_variables.words import CENSORED, DIED
from histo_assets.errors import HistoError, first_few
from histo_assets.stats.covariates import batch_numbers, covariate_matrix, varying
from histo_assets.stats.linear_algebra import orthonormal_basis
from histo_assets.stats.splines import knots_for, spline_terms
from histo_assets.tables.column_lookup import column_named
from histo_assets.tables.spelling import blank_missing

MIN_EVENTS = 10
SURVIVAL_SCHEMA = pl.Schema(
    {"tissue": pl.String, "n_donors": pl.Int64, "n_events": pl.Int64}
    | dict.fromkeys(
        (
            *("per_years", "hazard_ratio", "hazard_ratio_low", "hazard_ratio_high", "p", "q"),
            *("detectable_hazard_ratio", "concordance", "concordance_without_gap", "concordance_gain"),
            "proportional_hazards_p",
        ),
        pl.Float64,
    )
    | {"n_censored": pl.Int64, "adjusted_for": pl.String}
    | ABOUT_GAPS
)

_EVENTS_A_TERM, _MOST_AGE_TERMS = 20, 4
_Z_95, _Z_POWER = 1.959964, 0.841621


def followed_donors(question: Question) -> pl.DataFrame:
    """A row for each tissue and donor, from their first biopsy, with `time` and `event`."""
    time, event = (
        question.columns[column_named(question.columns, name)] for name in question.settings.survival or ()
    )
    rows = question.gaps.with_columns(time=_times(time), event=_events(event)).drop_nulls(["time", "event"])
    rows = rows.filter(pl.col("age") == pl.col("age").min().over("tissue", "donor_id"))
    if mixed := rows.filter(pl.struct("time", "event").n_unique().over("tissue", "donor_id") > 1)[
        "donor_id"
    ].to_list():
        raise HistoError(
            f"These donors' rows differ in {time.name!r} or {event.name!r}: {first_few(sorted(set(mixed)))}."
        )
    donors = rows.group_by("tissue", "donor_id", maintain_order=True)
    return donors.agg(pl.exclude("gap_adj").first(), pl.col("gap_adj").mean())


def _times(cells: pl.Series) -> pl.Series:
    try:
        # A column of numbers is taken as it is: a time of 9 or 99 is no code.
        times = cells if cells.dtype.is_numeric() else read_variable(cells, is_asked_for=True).cells
    except SkippedError:
        times = cells
    if not times.dtype.is_numeric() or (times < 0).any():
        raise HistoError(
            f"{cells.name!r} must hold the time from the biopsy to the event or last contact, as a "
            "number from 0."
        )
    return times.cast(pl.Float64)


def _events(cells: pl.Series) -> pl.Series:
    words = blank_missing(cells.cast(pl.String)).str.to_lowercase().str.strip_suffix(".0")
    unknown = sorted(set(words.drop_nulls()) - {*DIED, *CENSORED})
    is_plain = words.drop_nulls().str.contains(r"^(\d|yes|no|y|n|true|false)$").all()
    if unknown or (
        is_plain and any(word in cells.name.lower() for word in ("censor", "alive", "living", "survived"))
    ):
        raise HistoError(
            f"It is not clear which values of {cells.name!r} are events. Name the column event, and "
            "write 1 or "
            "dead for an event, and 0 or alive for a donor without one."
        )
    return words.is_in(DIED)


def survival_effects(donors: pl.DataFrame, question: Question) -> pl.DataFrame:
    """`donors` are from `followed_donors`."""
    per_years = age_step(donors["age"]) / 2

    def test(rows: pl.DataFrame) -> pl.DataFrame | None:
        if (n_events := int(rows["event"].sum())) < MIN_EVENTS:
            return None
        others = varying(
            rows, ["sex", "cohort", *(name for name in question.covariates if name.startswith(OWN))]
        )
        age = rows["age"].to_numpy()
        curve = spline_terms(
            age, knots_for(age, int(np.clip(n_events // _EVENTS_A_TERM, 1, _MOST_AGE_TERMS)))
        )
        nuisance = np.hstack([curve, covariate_matrix(rows, others)])
        basis = orthonormal_basis(nuisance - nuisance.mean(axis=0)) * np.sqrt(len(rows))
        gap, strata = rows["gap_adj"].to_numpy() / per_years, batch_numbers(rows)
        if not (found := cox(rows["time"].to_numpy(), rows["event"].to_numpy(), gap, basis, strata)):
            return None
        named = covariate_words(["age", *others, *["batch"] * bool(strata.any())])
        counts = {"n_donors": len(rows), "n_events": n_events, "n_censored": len(rows) - n_events}
        return pl.DataFrame([found | counts | {"per_years": per_years, "adjusted_for": named, "q": None}])

    return each_tissue(donors, SURVIVAL_SCHEMA, test)


def cox(
    time: np.ndarray, event: np.ndarray, x: np.ndarray, nuisance: np.ndarray, strata: np.ndarray
) -> dict[str, float] | None:
    """Of `x`, with a baseline hazard for each stratum. None where the model cannot be fitted."""
    from statsmodels.duration.hazard_regression import PHReg

    def fit(design: np.ndarray) -> Any:
        return PHReg(time, design, event.astype(int), strata=strata, ties="efron").fit()

    design = np.column_stack([x, nuisance])
    try:
        # A covariate's level without events has no finite coefficient, which does the others no harm.
        with warnings.catch_warnings(action="ignore"):
            full = fit(design)
            without = nuisance @ fit(nuisance).params if nuisance.size else np.zeros(len(x))
    except np.linalg.LinAlgError:
        return None
    if not np.isfinite([effect := full.params[0], se := full.bse[0]]).all():
        return None
    both = [concordance(time, event, risk, strata) for risk in (design @ full.params, without)]
    return {
        "hazard_ratio": np.exp(effect),
        "hazard_ratio_low": np.exp(effect - _Z_95 * se),
        "hazard_ratio_high": np.exp(effect + _Z_95 * se),
        "p": full.pvalues[0],
        "detectable_hazard_ratio": np.exp((_Z_95 + _Z_POWER) * se),
        "concordance": both[0],
        "concordance_without_gap": both[1],
        "concordance_gain": both[0] - both[1],
        "proportional_hazards_p": _proportional_hazards_p(full, time),
    }


def concordance(time: np.ndarray, event: np.ndarray, risk: np.ndarray, strata: np.ndarray) -> float:
    """Harrell's: of a stratum's pairs whose order is known, the share in which the riskier went first."""
    wins = pairs = 0
    for at in np.flatnonzero(event):
        outlived = risk[(strata == strata[at]) & ((time > time[at]) | ((time == time[at]) & ~event))]
        wins, pairs = wins + np.sign(risk[at] - outlived).sum(), pairs + len(outlived)
    return (1 + wins / pairs) / 2 if pairs else np.nan


def _proportional_hazards_p(fit: Any, time: np.ndarray) -> float:
    """Grambsch and Therneau's test: do the first term's scaled Schoenfeld residuals follow time?"""
    from scipy.special import chdtrc

    residuals, covariance = fit.schoenfeld_residuals, fit.cov_params()
    is_event = np.isfinite(residuals[:, 0])
    ranks = pl.Series(time[is_event]).rank().to_numpy()
    if not (spread := np.square(centred := ranks - ranks.mean()).sum()):
        return np.nan
    scaled = residuals[is_event] @ covariance[:, 0]
    return float(chdtrc(1, len(ranks) * (centred @ scaled) ** 2 / (covariance[0, 0] * spread)))
