"""The gaps that every analysis starts from."""

from histo_assets.analyses.steps.frame import GAPS, analysis_feature, gaps_step

FEATURES = [analysis_feature("analyses", lambda study: [gaps_step(study)], assets=(GAPS,))]
