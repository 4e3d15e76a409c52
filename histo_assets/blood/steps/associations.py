"""Out-of-fold blood gaps through the same analyses as tissue gaps."""

from collections.abc import Callable
from functools import partial

import polars as pl

from histo_assets.analyses.gap_tables import COVARIATE_SCHEMA
from histo_assets.analyses.pathology.effects import (
    BURDEN_SCHEMA,
    PATHOLOGY_SCHEMA,
    burden_effects,
    pathology_effects,
)
from histo_assets.analyses.steps.survey import has_pathology
from histo_assets.analyses.telomeres.effects import TELOMERE_SCHEMA, telomere_effects
from histo_assets.blood.agreement import AGREEMENT_SCHEMA, agreement
from histo_assets.blood.steps.models import GROUP
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.stats.multiple_testing import with_q
from histo_assets.study import Study

Analysis = Callable[..., pl.DataFrame]


def association_steps(study: Study) -> list[Step]:
    settings = study.analysis

    def step(
        name: str, words: str, analyse: Analysis, schema: pl.Schema, *sources: str, shown: tuple[Shown, ...]
    ) -> Step:
        return Step(
            name,
            GROUP,
            f"Out-of-fold blood gaps against {words}.",
            build=partial(_associate, analyse, sources),
            deps=("blood_targets", *sources),
            optional_deps=("blood_gaps",),
            # An analysis is given its settings as the keywords of a `partial`.
            settings=lambda *_: getattr(analyse, "keywords", None),
            table=name,
            shown=shown,
            schema={**schema, "beats_null": pl.Boolean},
        )

    categories = partial(pathology_effects, min_cases=settings.min_cases, covariates=settings.adjust_for)
    burden = partial(burden_effects, covariates=settings.adjust_for)
    lengths = partial(telomere_effects, min_donors=settings.min_donors, covariates=settings.adjust_for)
    steps = [
        step(
            "blood_agreement",
            "the tissue's gap, given how the donor died",
            partial(agreement, covariates=settings.adjust_for),
            AGREEMENT_SCHEMA,
            shown=(
                Shown(
                    "Blood against tissue gaps",
                    "An r that stays above zero after adjustment means that the agreement is not only due "
                    "to how donors died.",
                    labels=("tissue",),
                    columns=("r", "unadjusted_r", "q", "beats_null", "n"),
                    order=("p",),
                    share=Sharing(("n",)),
                ),
            ),
        )
    ]
    if has_pathology(study):
        steps += [
            step(
                "blood_pathology_effects",
                "pathology",
                categories,
                PATHOLOGY_SCHEMA,
                "slide_pathology",
                shown=(
                    Shown(
                        "Blood gaps and pathology",
                        "Right of zero, blood predicts an older tissue in donors with the finding.",
                        labels=("tissue", "category"),
                        columns=("effect_years", "q", "beats_null", "n_cases", "n"),
                        order=("p",),
                        axis="Blood gap, with the finding minus without (years)",
                        share=Sharing(("n",), case_slides="n_cases"),
                    ),
                ),
            ),
            step(
                "blood_burden_effects",
                "pathology burden",
                burden,
                BURDEN_SCHEMA,
                "pathology_burden",
                shown=(
                    Shown(
                        "Blood gaps and burden",
                        "Right of zero, blood predicts an older tissue in donors with more findings.",
                        labels=("tissue", "measure"),
                        columns=("effect_years", "q", "beats_null", "n"),
                        order=("p",),
                        axis="Years of blood gap per unit of the measure",
                    ),
                ),
            ),
        ]
    if study.inputs.telomeres:
        steps.append(
            step(
                "blood_telomere_effects",
                "telomeres",
                lengths,
                TELOMERE_SCHEMA,
                "tissue_telomeres",
                shown=(
                    Shown(
                        "Blood gaps and telomeres",
                        "Left of zero, a tissue has shorter telomeres where blood predicts it to be older.",
                        labels=("tissue",),
                        columns=("effect_sd", "q", "beats_null", "n"),
                        order=("p",),
                        axis="Telomere length (SD) per year of blood gap",
                        share=Sharing(("n",)),
                    ),
                ),
            )
        )
    return steps


def _associate(analyse: Analysis, sources: tuple[str, ...], task: Task) -> None:
    gaps = task.workspace.read_table("blood_gaps").rename({"blood_gap": "gap_adj"})
    known = task.read_table("blood_targets").select(
        "tissue", "donor_id", *COVARIATE_SCHEMA, plain_tissue_gap="plain_gap"
    )
    gaps = gaps.join(known, on=["tissue", "donor_id"], maintain_order="left")
    effects = analyse(gaps, *map(task.read_table, sources))
    marks = gaps.select("tissue", "beats_null").unique()
    task.write_table(with_q(effects.join(marks, on="tissue", maintain_order="left")))
