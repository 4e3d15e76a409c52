"""External cohorts, and studies of the clocks themselves."""

from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, ValidationInfo, field_validator, model_validator

from histo_assets.clocks.published import is_published
from histo_assets.clocks.settings import CLOCK_SUFFIX
from histo_assets.settings import Settings, StudyPath
from histo_assets.tables.column_names import ColumnNames


class CohortSettings(Settings):
    slides: StudyPath | None = None
    features: StudyPath | None = None
    """Instead of slides: a folder with a file of features for each slide, or one table of them."""
    clocks: tuple[str, ...] = Field(min_length=1)
    """Each is a tissue of this study, `organ:NAME`, `pan-tissue`, or the path or address of a .clock file."""
    metadata: StudyPath | None = None
    """A table of slide_id and any of age, donor_id, tissue and mpp."""
    columns: ColumnNames = Field(default_factory=dict)
    tissue: str | None = None
    """Of the slides whose row names none."""
    mpp: float | None = Field(None, gt=0)
    """Overrides the files' own pixel size."""
    cron: str = "0 2 * * *"
    timezone: str = "UTC"
    settle_seconds: float = Field(30, ge=0)
    """A file written more recently may still be being copied, and waits."""
    tolerance: float | None = Field(None, gt=0)
    """In years. Embed only as many tiles as this sampling error needs."""
    age_maps: bool = False
    recalibrate: bool = False

    @property
    def source(self) -> Path:
        source = self.slides or self.features
        assert source is not None
        return source

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.slides) == bool(self.features):
            raise ValueError("give either slides or features")
        if self.features and self.tolerance:
            raise ValueError("a tolerance needs slides")
        return self

    @field_validator("clocks")
    @classmethod
    def _files_from_study_folder(cls, clocks: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        folder = info.context["folder"] if info.context else Path()
        is_path = [name.endswith(CLOCK_SUFFIX) and not is_published(name) for name in clocks]
        found = (
            str(folder / Path(c).expanduser()) if path else c for c, path in zip(clocks, is_path, strict=True)
        )
        return tuple(dict.fromkeys(found))

    @field_validator("cron")
    @classmethod
    def _five_fields(cls, cron: str) -> str:
        if len(cron.split()) != 5:
            raise ValueError('give minute, hour, day, month and weekday, such as "0 2 * * *"')
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, timezone: str) -> str:
        try:
            ZoneInfo(timezone)
        except ZoneInfoNotFoundError, OSError:
            raise ValueError('not a time zone; give one such as "Europe/Vienna"') from None
        return timezone


def is_clock_file(name: str) -> bool:
    """As against a clock of the study's own."""
    return name.endswith(CLOCK_SUFFIX) or is_published(name)
