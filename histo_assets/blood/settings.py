"""How blood models are fitted and validated."""

from typing import Self

from pydantic import Field, model_validator

from histo_assets.settings import Settings, StudyPath


class FitSettings(Settings):
    folds: int = Field(5, ge=2, le=50)
    seed: int = Field(0, ge=0)
    alpha: float | None = Field(None, gt=0)
    """None tunes the penalty within each training fold."""
    remove_age: bool = True
    min_expression: float = Field(1.0, ge=0)
    """A gene is used if its mean ln(1 + CPM) among the training donors is above this."""
    permutations: int = Field(200, ge=20, le=10_000)
    """Fewer than 20 could never give a p below 0.05."""


class DiseaseSettings(Settings):
    min_gene_coverage: float = Field(0.8, gt=0, le=1)
    threshold_years: float = 1.0
    """A gap above this is a positive call."""
    skip_organs: tuple[str, ...] = (
        *("Breast", "Cervix", "Fallopian Tube", "Ovary", "Prostate", "Testis", "Uterus", "Vagina"),
    )


class BloodSettings(FitSettings, DiseaseSettings):
    enabled: bool = True
    counts: StudyPath | None = None
    """The donors' blood counts, if they are not in `inputs.counts`."""
    min_donors: int = Field(30, ge=20)
    min_tissues: int = Field(3, ge=1)
    """That a donor needs for a systemic gap."""
    archs4: StudyPath | None = None
    archs4_labels: StudyPath | None = None
    case_control_counts: StudyPath | None = None
    case_control_samples: StudyPath | None = None

    @model_validator(mode="after")
    def _whole_inputs(self) -> Self:
        if bool(self.case_control_counts) != bool(self.case_control_samples):
            raise ValueError("give both case_control_counts and case_control_samples")
        if self.archs4_labels and not self.archs4:
            raise ValueError("archs4_labels needs archs4")
        return self

    @property
    def fitting(self) -> FitSettings:
        return FitSettings(**self.model_dump(include=set(FitSettings.model_fields)))
