"""Slides and tissues that a study leaves out, each with its reason."""

import polars as pl

from histo_assets.donors import gtex
from histo_assets.settings import Settings


class Exclusions(Settings):
    slides: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    tissues: dict[str, str] = {}  # noqa: RUF012

    @classmethod
    def known_for(cls, metadata: pl.DataFrame) -> Exclusions:
        """GTEx's mislabelled slides and rare tissues, as far as the table has them."""
        if not gtex.is_gtex(metadata):
            return cls()
        slides, tissues = set(metadata["slide_id"]), set(metadata["tissue"])
        return cls(
            slides={slide: reason for slide, reason in gtex.MISLABELLED_SLIDES.items() if slide in slides},
            tissues={name: "too few slides in GTEx" for name in gtex.RARE_TISSUES if name in tissues},
        )

    def apply(self, metadata: pl.DataFrame) -> pl.DataFrame:
        """`slide_id` and `reason` of each excluded row."""
        reasons = (
            pl.col(column)
            .str.to_lowercase()
            .replace_strict(
                {name.lower(): reason or "excluded" for name, reason in listed.items()},
                default=None,
                return_dtype=pl.String,
            )
            for column, listed in (("slide_id", self.slides), ("tissue", self.tissues))
        )
        return metadata.select("slide_id", reason=pl.coalesce(reasons)).drop_nulls()

    def unmatched(self, metadata: pl.DataFrame) -> list[str]:
        """Listed names that no row has, which are probably misspelt."""
        known = {*metadata["slide_id"].str.to_lowercase(), *metadata["tissue"].str.to_lowercase()}
        return [name for name in [*self.slides, *self.tissues] if name.lower() not in known]
