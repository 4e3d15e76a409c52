"""How age gaps are related to other measures."""

from typing import Literal, get_args

from pydantic import Field

from histo_assets.clocks.age_trend import Shape
from histo_assets.settings import Settings, StudyPath
from histo_assets.stats.covariates import LINEAR_AGE

Adjustment = Literal["sex", "batch", "cohort", "hardy_scale", "ischemic_minutes", "autolysis"]
LibrarySize = Literal["steady", "total"]

# The paper leaves these out of its factor model as collinear with others.
_COLLINEAR_FACTORS = (
    *("MHABNWBC", "MHSUBABSA", "MHNEPH", "MHNGHTSWT", "MHOPNWND", "MHHGH", "MHTTOO12M"),
    *("LBHBCABM", "LBHIV1NT", "LBHIVAB", "LBHIVO"),
)


class MethylationClock(Settings):
    """A linear clock, from a table of probes and their weights."""

    coefficients: StudyPath
    intercept: float | None = None
    """For a table without an intercept row."""
    transform: Literal["linear", "horvath"] = "linear"
    unit: str = "years"


class AnalysisSettings(Settings):
    min_slides: int = Field(100, ge=10)
    """A tissue with fewer is left out of every analysis."""
    min_donors: int = Field(20, ge=10)
    """The fewest with methylation, with expression or of one sex that a tissue is tested on."""
    min_cases: int = Field(10, ge=2)
    covariates: tuple[Adjustment, ...] = get_args(Adjustment)
    """Adjusted for where the study has them. Age always is."""
    age_trend: Shape = "flexible"
    umap: bool = False
    outlier_sd: float = Field(3, gt=0)
    outliers_both_ways: bool = False
    exclude_factors: tuple[str, ...] = _COLLINEAR_FACTORS
    permutations: int = Field(1000, ge=19, le=100_000)
    methylation_clocks: dict[str, MethylationClock] = Field(default_factory=dict)
    pyaging_clocks: tuple[str, ...] = ()
    """Naming one allows pyaging to download and unpickle it."""
    library_size: LibrarySize = "steady"
    """What counts are divided by: a size taken from steady genes, or the sample's total."""
    curated_genes: StudyPath | None = None
    """A GMT file of genes to correlate with the gap one by one."""
    gene_sets: tuple[StudyPath, ...] = ()
    enrichr_libraries: tuple[str, ...] = ()
    """Naming one allows it to be downloaded from Enrichr."""

    @property
    def adjust_for(self) -> tuple[str, ...]:
        return ("age" if self.age_trend == "flexible" else LINEAR_AGE, *self.covariates)
