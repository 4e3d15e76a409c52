"""Steps on the gaps of a donor's several tissues."""

from histo_assets.analyses.across_tissues import figures
from histo_assets.analyses.across_tissues import gaps as across_tissues
from histo_assets.analyses.steps.frame import (
    analysis_feature,
    plain,
    result_step,
)
from histo_assets.analyses.steps.survey import count_large_tissues
from histo_assets.engine.feature import Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step
from histo_assets.study import Study


def _outliers(study: Study) -> list[Step]:
    settings = study.analysis
    return [
        result_step(
            "outlying_donors",
            study,
            "Donors with a tissue that looks far older than their age.",
            across_tissues.OUTLIERS_SCHEMA,
            lambda _, gaps: across_tissues.outlying_donors(
                gaps,
                settings.outlier_sd,
                settings.adjust_for,
                both_ways=settings.outliers_both_ways,
                umap=settings.umap,
            ),
            plain(figures.draw_outliers),
            settings=("outlier_sd", "outliers_both_ways", "umap"),
            if_empty="No donor has an outlying tissue.",
            shown=(
                Shown(
                    "Outlying donors",
                    "These donors have a tissue whose age gap is far from that tissue's mean.",
                    labels=("donor_id", "dominant_tissue"),
                    columns=("dominant_z", "n_outlying", "n_sampled"),
                    order=("-dominant_z",),
                ),
            ),
        )
    ]


def _correlations(study: Study) -> list[Step]:
    settings = study.analysis
    return [
        result_step(
            "gap_correlations",
            study,
            "How a donor's age gaps go together, for each pair of tissues.",
            across_tissues.CORRELATION_SCHEMA,
            lambda _, gaps: across_tissues.gap_correlations(gaps, settings.min_donors, settings.adjust_for),
            plain(figures.draw_gap_correlations),
            settings=("min_donors",),
            if_empty="It needs two tissues with enough donors in common.",
            shown=(
                Shown(
                    "Gaps across tissues",
                    "A positive correlation means that donors who look old for their age in one tissue "
                    "tend to in the other.",
                    labels=("tissue", "other_tissue"),
                    columns=("effect_years", "r", "q", "n"),
                    order=("p",),
                    axis="Years of gap in the second tissue per year in the first",
                    share=Sharing(("n",)),
                ),
            ),
            shows_donors=False,
        )
    ]


FEATURES = [
    analysis_feature("outlying donors", _outliers, assets=("outlying_donors",)),
    analysis_feature(
        "gaps across tissues",
        _correlations,
        Need(lambda study: count_large_tissues(study) > 1, "Add a second tissue with enough slides."),
        assets=("gap_correlations",),
    ),
]
