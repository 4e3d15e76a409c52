"""Which slides have a row of metadata, and which rows have a slide."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from histo_assets.errors import first_few
from histo_assets.store.features import SlideFeatures

_NEAR_MISSES = {
    "letter case": r"$^",
    "leading zeros": r"(?<!\d)0+(?=\d)",
    "spaces or punctuation": r"[\W_]+",
    "a folder or an ending after a dot": r"^.*[/\\]|\..*$",
}


@dataclass(frozen=True)
class Match:
    matched: list[str]
    without_row: list[str]
    without_slide: list[str]

    def describe(self) -> list[str]:
        lines = [f"Slides matched to a metadata row: {len(self.matched):,}"]
        if self.without_row:
            lines.append(f"Slides without a row: {len(self.without_row):,} ({first_few(self.without_row)})")
        if self.without_slide:
            lines.append(
                f"Rows without a slide: {len(self.without_slide):,} ({first_few(self.without_slide)})"
            )
        return lines + self._hint()

    def _hint(self) -> list[str]:
        for difference, pattern in _NEAR_MISSES.items() if self.without_row else ():
            ignored = re.compile(pattern)
            rows = {ignored.sub("", row.lower()): row for row in self.without_slide}
            for slide in self.without_row:
                if row := rows.get(ignored.sub("", slide.lower())):
                    return [f"Slide {slide!r} and row {row!r} differ only in {difference}. Spell them alike."]
        return []


def match(slide_ids: Sequence[str], metadata: pl.DataFrame) -> Match:
    """By exact id. Each list keeps the order of its source."""
    row_ids = metadata["slide_id"].to_list()
    slides, rows = set(slide_ids), set(row_ids)
    return Match(
        matched=[slide for slide in slide_ids if slide in rows],
        without_row=[slide for slide in slide_ids if slide not in rows],
        without_slide=[row for row in row_ids if row not in slides],
    )


def respell(features: SlideFeatures, metadata: pl.DataFrame) -> SlideFeatures:
    """Give ids that differ from a row's only in letter case the row's spelling."""
    spellings = {row.lower(): row for row in metadata["slide_id"].to_list()}
    ids = pl.Series([spellings.get(slide.lower(), slide) for slide in features.slide_ids], dtype=pl.String)
    return replace(features, obs=features.obs.with_columns(slide_id=ids))
