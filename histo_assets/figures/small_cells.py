"""Summaries in which no number describes only a few donors, or lets one be worked out."""

import numpy as np
import polars as pl

MIN_DONORS = 10

_MOST_AGE_GROUPS = 5


def decade(age: pl.Expr) -> pl.Expr:
    return (age // 10 * 10).cast(pl.Int64)


def age_bands(ages: pl.Series) -> pl.DataFrame:
    """Donors by decade, with each thin decade joined to the next. The outer bands are open."""
    counts = ages.to_frame("age").group_by(decade(pl.col("age"))).len().sort("age").rows()
    bands: list[list[int]] = []
    for start, count in counts:
        if bands and bands[-1][1] < MIN_DONORS:
            bands[-1][1] += count
        else:
            bands.append([start, count])
    if len(bands) > 1 and bands[-1][1] < MIN_DONORS:
        bands[-2:] = [[bands[-2][0], bands[-2][1] + bands[-1][1]]]
    starts = [start for start, _ in bands[1:]]
    labels = [_band_label(low, high) for low, high in zip([None, *starts], [*starts, None], strict=True)]
    rows = [(label, count) for label, (_, count) in zip(labels, bands, strict=False) if count >= MIN_DONORS]
    return pl.DataFrame(rows, {"age_band": pl.String, "n_donors": pl.Int64}, orient="row")


def _band_label(low: int | None, high: int | None) -> str:
    if low is None:
        return "All ages" if high is None else f"Under {high}"
    return f"{low} and over" if high is None else f"{low} to {high - 1}"


def age_group_means(gaps: pl.DataFrame) -> pl.DataFrame:
    """For each tissue, groups of equal size by age. Decades would give a count away against the cohort's."""
    donors = gaps.group_by("tissue", "donor_id").agg(pl.col("age", "predicted_age").mean())
    rows = []
    for of_tissue in donors.sort("tissue", "age", "donor_id").partition_by("tissue"):
        if n_groups := min(_MOST_AGE_GROUPS, len(of_tissue) // MIN_DONORS):
            for group in np.array_split(of_tissue.select("age", "predicted_age").to_numpy(), n_groups):
                age, predicted = group.mean(axis=0)
                rows.append(
                    (
                        of_tissue["tissue"][0],
                        age.round(),
                        predicted.round(1),
                        group[:, 1].std(ddof=1).round(1),
                    )
                )
    schema = {"tissue": pl.String} | dict.fromkeys(("age", "predicted_age", "predicted_sd_years"), pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def rounded_down(count: pl.Expr) -> pl.Expr:
    """Two exact counts could differ by a few donors."""
    return count // MIN_DONORS * MIN_DONORS
