"""study.toml as one validated model."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from histo_assets.analyses.own_variables.settings import VariableSettings
from histo_assets.analyses.settings import AnalysisSettings
from histo_assets.blood.settings import BloodSettings
from histo_assets.clock_validation.settings import ValidationSettings
from histo_assets.clocks.settings import ClockSettings
from histo_assets.cluster_settings import KubernetesSettings
from histo_assets.donors.exclusions import Exclusions
from histo_assets.encoders.settings import Embedding
from histo_assets.errors import HistoError
from histo_assets.external_cohorts.settings import CohortSettings
from histo_assets.fine_tuning.settings import FineTuning
from histo_assets.graph_networks.settings import GraphSettings
from histo_assets.recipe import Tiling
from histo_assets.remote.addresses import Address
from histo_assets.settings import Settings, StudyPath, as_list
from histo_assets.slides.scratch import ScratchSettings
from histo_assets.store.formats import read_toml
from histo_assets.tables.column_names import ColumnNames
from histo_assets.text_scores.settings import TextSettings

STUDY_FILE = "study.toml"


class Inputs(Settings):
    metadata: StudyPath
    columns: ColumnNames = Field(default_factory=dict)
    slides: Address | StudyPath | None = Field(default=None, union_mode="left_to_right")
    features: Annotated[tuple[StudyPath, ...], BeforeValidator(as_list)] = ()
    """One or more files of slide features made beforehand. With them, the study has no per-slide assets."""
    open_phenotypes: StudyPath | None = None
    dbgap_phenotypes: StudyPath | None = None
    dbgap_dictionary: StudyPath | None = None
    telomeres: StudyPath | None = None
    methylation: StudyPath | None = None
    counts: StudyPath | None = None
    """Gene read counts of tissues and blood."""
    sample_attributes: StudyPath | None = None
    """The tissue of each molecular sample and, in GTEx's file, its centre, ischemic time and autolysis."""

    @model_validator(mode="after")
    def _one_source_of_features(self) -> Self:
        if self.slides and self.features:
            raise ValueError("give either slides or features, not both")
        return self


class ModelSettings(Settings):
    """Each part is off until study.toml has its table."""

    fine_tune: FineTuning | None = None
    graph: GraphSettings | None = None
    text: TextSettings | None = None


class Study(Settings):
    folder: Path
    inputs: Inputs
    tiling: Tiling = Tiling()
    embedding: Embedding = Embedding()
    clock: ClockSettings = ClockSettings()
    scratch: ScratchSettings = ScratchSettings()
    exclude: Exclusions = Exclusions()
    cohorts: dict[str, CohortSettings] = Field(default_factory=dict)
    validation: ValidationSettings = ValidationSettings()
    models: ModelSettings = ModelSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    variables: VariableSettings = VariableSettings()
    blood: BloodSettings = BloodSettings()
    kubernetes: KubernetesSettings = KubernetesSettings()

    @model_validator(mode="after")
    def _models_have_slides(self) -> Self:
        if self.inputs.features and (asked := [f"[models.{part}]" for part, on in self.models if on]):
            raise ValueError(f"this study has features and no slides, so it cannot run {', '.join(asked)}")
        return self

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    def input_files(self) -> list[Path]:
        tables = [cohort.metadata for cohort in self.cohorts.values()]
        named = [*dict(self.inputs).values(), *self.inputs.features, *tables]
        return [path for path in named if isinstance(path, Path)]


def load_study(folder: Path) -> Study:
    folder = (folder.parent if folder.name == STUDY_FILE else folder).resolve()
    path = folder / STUDY_FILE
    if not path.is_file():
        raise HistoError(f"{folder} is not a study: it has no {STUDY_FILE}. Make one with `histo init`.")
    return Study.checked(read_toml("study", path) | {"folder": folder}, str(path), context={"folder": folder})
