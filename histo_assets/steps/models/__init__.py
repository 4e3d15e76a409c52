"""Fine-tuning, graph networks, text scores and the encoder leaderboard."""

from histo_assets.steps.step import Step
from histo_assets.study import Study


def steps(study: Study) -> list[Step]:
    return []


def switched_off(study: Study) -> list[str]:
    """For `histo status`: which file or setting would switch on what."""
    return []
