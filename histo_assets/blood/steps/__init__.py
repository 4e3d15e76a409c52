"""Tissue age gaps from blood."""

from functools import partial

from histo_assets.blood.steps.associations import association_steps
from histo_assets.blood.steps.disease import disease_steps
from histo_assets.blood.steps.models import model_steps
from histo_assets.engine.feature import Feature, Need

_HAS_BLOOD = (
    Need(lambda study: study.blood.enabled, "Set blood.enabled = true."),
    Need(
        lambda study: (study.blood.counts or study.inputs.counts) and study.inputs.sample_attributes,
        "Set inputs.counts and inputs.sample_attributes.",
    ),
)
_HAS_CASES = Need(
    lambda study: study.blood.archs4 or study.blood.case_control_samples,
    "Set blood.archs4, or blood.case_control_counts and case_control_samples.",
)
_feature = partial(Feature, manual="blood", section="Blood", jobs=("run_analyses",))

FEATURES = [
    _feature(
        "blood models",
        lambda study: model_steps(study) + association_steps(study),
        needs=_HAS_BLOOD,
        assets=("blood_*",),
    ),
    _feature("disease validation", disease_steps, needs=(*_HAS_BLOOD, _HAS_CASES), assets=("disease_*",)),
]
