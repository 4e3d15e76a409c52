"""Which donor and tissue a molecular sample comes from."""

from collections.abc import Sequence

import polars as pl


def match_samples(
    sample_ids: Sequence[str], slides: pl.DataFrame, attributes: pl.DataFrame | None = None
) -> pl.DataFrame:
    """`sample_id`, `donor_id` and `tissue`, in order, and null where unknown.

    A sample that `attributes` lacks goes by the slide with its id, less any `-SM-...` ending.
    """
    key = pl.col("sample_id").str.to_lowercase()
    matched = pl.DataFrame({"sample_id": sample_ids}, schema={"sample_id": pl.String}).join(
        slides.select("donor_id", "tissue", key=pl.col("slide_id").str.to_lowercase()),
        left_on=key.str.replace(r"-sm-\w+$", ""),
        right_on="key",
        how="left",
        maintain_order="left",
    )
    matched = matched.select("sample_id", "donor_id", "tissue")
    return matched if attributes is None else matched.update(attributes, on="sample_id")
