"""What to ask of the metadata's other columns."""

from pydantic import Field

from histo_assets.settings import Settings


class VariableSettings(Settings):
    names: tuple[str, ...] = ()
    """The columns to test. By default, all of the user's own."""
    covariates: tuple[str, ...] = ()
    """Columns to adjust for, beside the usual ones."""
    references: dict[str, str] = Field(default_factory=dict)
    """By column, the level that the others are compared with."""
    survival: tuple[str, str] | None = None
    """The columns of the time, and of whether it ended in the event."""
