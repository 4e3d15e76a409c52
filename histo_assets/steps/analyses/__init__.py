"""What age gaps mean."""

from histo_assets.steps.analyses.inputs import source_steps
from histo_assets.steps.step import Step
from histo_assets.study import Study


def steps(study: Study) -> list[Step]:
    return source_steps(study)


def switched_off(study: Study) -> list[str]:
    """For `histo status`: which file or setting would switch on what."""
    return []
