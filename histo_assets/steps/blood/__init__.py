"""Tissue age gaps from blood."""

from histo_assets.steps.blood.associations import association_steps
from histo_assets.steps.blood.disease import disease_steps
from histo_assets.steps.blood.models import model_steps
from histo_assets.steps.step import Step
from histo_assets.study import Study


def steps(study: Study) -> list[Step]:
    if not study.blood.enabled or not _has_blood(study):
        return []
    return model_steps(study) + association_steps(study) + (disease_steps(study) if _has_cases(study) else [])


def switched_off(study: Study) -> list[str]:
    """For `histo status`: which file or setting would switch on what."""
    if not study.blood.enabled:
        return ["Blood models: set blood.enabled = true."]
    if not _has_blood(study):
        return ["Blood models: set inputs.counts and inputs.sample_attributes."]
    if not _has_cases(study):
        return [
            "Disease validation: set blood.archs4, or blood.case_control_counts and case_control_samples."
        ]
    return []


def _has_blood(study: Study) -> bool:
    return bool((study.blood.counts or study.inputs.counts) and study.inputs.sample_attributes)


def _has_cases(study: Study) -> bool:
    return bool(study.blood.archs4 or study.blood.case_control_samples)
