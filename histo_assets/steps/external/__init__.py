"""External cohorts, and studies of the clocks themselves."""

from histo_assets.steps.step import Step
from histo_assets.study import Study


def steps(study: Study) -> list[Step]:
    return []


def switched_off(study: Study) -> list[str]:
    """For `histo status`: which file or setting would switch on what."""
    return []
