"""External cohorts, and studies of the clocks themselves."""

from histo_assets.steps.encoders import clocks_average_tiles
from histo_assets.steps.external.cohorts import study_cohorts
from histo_assets.steps.external.pooled import pooled_steps
from histo_assets.steps.external.scoring import scoring_step
from histo_assets.steps.external.summaries import summary_steps
from histo_assets.steps.external.validation import validation_steps
from histo_assets.steps.step import Step
from histo_assets.study import Study


def steps(study: Study) -> list[Step]:
    cohorts = study_cohorts(study)
    scoring = [scoring_step(cohort) for cohort in cohorts]
    return [*pooled_steps(study), *validation_steps(study), *scoring, *summary_steps(cohorts)]


def switched_off(study: Study) -> list[str]:
    """For `histo status`: which file or setting would switch on what."""
    lines = [] if study.cohorts else ["Off: scheduled scoring. Add [cohorts.NAME], with slides and clocks."]
    switches = ["transfer", "organ_clocks", "pan_tissue_clocks", "regressors"]
    switches += ["tile_sampling"] if clocks_average_tiles(study) else []
    if off := [name for name in switches if not getattr(study.validation, name)]:
        lines.append(f"Off: studies of the clocks. In [validation], set {', '.join(off)}.")
    if study.inputs.features and study.validation.tile_sampling:
        lines.append("Off: tile_sampling, which needs slides and not features.")
    elif study.validation.tile_sampling and not clocks_average_tiles(study):
        lines.append("Off: tile_sampling, which needs a tile encoder and not a slide encoder.")
    return lines
