"""External cohorts, and studies of the clocks themselves."""

from histo_assets.settings import Settings


class CohortSettings(Settings):
    pass


class ValidationSettings(Settings):
    pass
