"""What is planted in the synthetic study."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.demo.donors import make_donors
from histo_assets.demo.painting import TISSUES
from histo_assets.store.digests import digest

_TISSUE_OFFSET_SD = 4.0


@dataclass(frozen=True)
class DemoPlan:
    folder: Path
    """The study's folder. Input files go in `inputs` within it."""
    seed: int
    donors: pl.DataFrame
    """donor_id, age, sex, ageing_offset."""
    slides: pl.DataFrame
    """The donor's columns, slide_id, tissue, tissue_offset and apparent_age, the sum of age and offsets."""

    @property
    def inputs(self) -> Path:
        return self.folder / "inputs"

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that one part of the demo never shifts another."""
        return np.random.default_rng([self.seed, int(digest(purpose), 16)])


def plan_demo(folder: Path, n_donors: int = 80, seed: int = 0) -> DemoPlan:
    rng = np.random.default_rng(seed)
    donors = make_donors(n_donors, rng)
    tissues = pl.DataFrame({"tissue": list(TISSUES)}).with_row_index("number", 1)
    slides = donors.join(tissues, how="cross").sort("donor_id", "number")
    slides = slides.with_columns(
        slide_id=pl.format("{}-{}26", "donor_id", pl.col("number").cast(pl.String).str.zfill(2)),
        tissue_offset=rng.normal(0, _TISSUE_OFFSET_SD, len(slides)).round(2),
    ).with_columns(apparent_age=pl.col("age") + pl.col("ageing_offset") + pl.col("tissue_offset"))
    return DemoPlan(folder, seed, donors, slides.drop("number"))
