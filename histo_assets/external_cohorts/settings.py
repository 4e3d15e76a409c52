"""External cohorts, and studies of the clocks themselves."""

from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, ValidationInfo, field_validator

from histo_assets.clocks.settings import CLOCK_SUFFIX
from histo_assets.settings import Settings, StudyPath
from histo_assets.tables.column_names import ColumnNames


class CohortSettings(Settings):
    slides: StudyPath
    clocks: tuple[str, ...] = Field(min_length=1)
    """Each is a tissue of this study, `organ:NAME`, `pan-tissue`, or the path of a .clock file."""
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

    @field_validator("clocks")
    @classmethod
    def _files_from_study_folder(cls, clocks: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        folder = info.context["folder"] if info.context else Path()
        found = (str(folder / Path(c).expanduser()) if c.endswith(CLOCK_SUFFIX) else c for c in clocks)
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
