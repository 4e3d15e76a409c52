"""Summaries in which no number describes only a few donors, or lets one be worked out."""

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_step

MIN_DONORS = 10

_MOST_AGE_GROUPS = 5


def band_start(ages: pl.Series) -> pl.Expr:
    step = age_step(ages)
    return (pl.col("age") // step * step).round(1)


def band_label(low: float | None, high: float | None) -> str:
    """From `low` up to, and without, `high`."""
    if low is None:
        return "All ages" if high is None else f"Under {high:g}"
    if high is None:
        return f"{low:g} and over"
    return f"{low:g} to {high - 1:g}" if high - low >= 10 else f"{low:g} to under {high:g}"


def age_bands(ages: pl.Series) -> pl.DataFrame:
    """Donors by decade or shorter band, with each thin one joined to the next. The outer bands are open."""
    counts = ages.to_frame("age").group_by(band_start(ages)).len().sort("age").rows()
    bands: list[list] = []
    for start, count in counts:
        if bands and bands[-1][1] < MIN_DONORS:
            bands[-1][1] += count
        else:
            bands.append([start, count])
    if len(bands) > 1 and bands[-1][1] < MIN_DONORS:
        bands[-2:] = [[bands[-2][0], bands[-2][1] + bands[-1][1]]]
    starts = [start for start, _ in bands[1:]]
    labels = [band_label(low, high) for low, high in zip([None, *starts], [*starts, None], strict=True)]
    rows = [(label, count) for label, (_, count) in zip(labels, bands, strict=False) if count >= MIN_DONORS]
    return pl.DataFrame(rows, {"age_band": pl.String, "n_donors": pl.Int64}, orient="row")


def age_group_means(gaps: pl.DataFrame) -> pl.DataFrame:
    """For each tissue, groups of equal size by age. Decades would give a count away against the cohort's."""
    donors = gaps.group_by("tissue", "donor_id").agg(pl.col("age", "predicted_age").mean())
    rows, decimals = [], int(age_step(gaps["age"]) < 1)
    for of_tissue in donors.sort("tissue", "age", "donor_id").partition_by("tissue"):
        if n_groups := min(_MOST_AGE_GROUPS, len(of_tissue) // MIN_DONORS):
            for group in np.array_split(of_tissue.select("age", "predicted_age").to_numpy(), n_groups):
                age, predicted = group.mean(axis=0)
                rows.append(
                    (
                        of_tissue["tissue"][0],
                        age.round(decimals),
                        predicted.round(decimals + 1),
                        group[:, 1].std(ddof=1).round(decimals + 1),
                    )
                )
    schema = {"tissue": pl.String} | dict.fromkeys(("age", "predicted_age", "predicted_sd_years"), pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def rounded_down(count: pl.Expr) -> pl.Expr:
    """Two exact counts could differ by a few donors."""
    return count // MIN_DONORS * MIN_DONORS
