"""The base of every group of settings."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from histo_assets.errors import HistoError


class Settings(BaseModel):
    """Immutable, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: object, source: str = "Options", context: dict | None = None) -> Self:
        """Validate a user's values, with errors in words."""
        try:
            return cls.model_validate(values, context=context)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))}: {_in_words(fault['msg'])}".lstrip(": ")
                for fault in error.errors()
            )
            raise HistoError(f"{source}: {'; '.join(faults)}") from None


def _in_words(message: str) -> str:
    unknown = "there is no such setting here; check its spelling and its [section]"
    return message.removeprefix("Value error, ").replace("Extra inputs are not permitted", unknown)


def as_list(given: object) -> list | tuple:
    return given if isinstance(given, list | tuple) else [given]


def _from_study_folder(path: Path, info: ValidationInfo) -> Path:
    return (info.context["folder"] / path.expanduser()).resolve() if info.context else path


StudyPath = Annotated[Path, AfterValidator(_from_study_folder)]
"""Absolute, or relative to the study folder."""
