"""Out-of-fold blood gaps through the same analyses as tissue gaps."""

from collections.abc import Callable
from functools import partial

import polars as pl

from histo_assets.analyses.pathology import BURDEN_SCHEMA, PATHOLOGY_SCHEMA, burden_effects, pathology_effects
from histo_assets.analyses.telomeres import TELOMERE_SCHEMA, telomere_effects
from histo_assets.steps.analyses.inputs import has_pathology
from histo_assets.steps.blood.models import GROUP
from histo_assets.steps.step import Step, Work
from histo_assets.study import Study

Analysis = Callable[..., pl.DataFrame]


def association_steps(study: Study) -> list[Step]:
    settings = study.analysis

    def step(topic: str, words: str, source: str, analyse: Analysis, schema: pl.Schema) -> Step:
        return Step(
            f"blood_{topic}_effects",
            GROUP,
            f"Out-of-fold blood gaps against {words}.",
            build=partial(_associate, source, partial(analyse, covariates=settings.adjust_for)),
            deps=("blood_targets", "donors", source),
            optional_deps=("blood_gaps",),
            settings=lambda *_: [settings.adjust_for, settings.min_cases, settings.min_donors],
            table=f"blood_{topic}_effects",
            schema={**schema, "beats_null": pl.Boolean},
        )

    steps = []
    if has_pathology(study):
        categories = partial(pathology_effects, min_cases=settings.min_cases)
        steps += [
            step("pathology", "the tissue's pathology", "slide_pathology", categories, PATHOLOGY_SCHEMA),
            step("burden", "the donor's pathology burden", "pathology_burden", burden_effects, BURDEN_SCHEMA),
        ]
    if study.inputs.telomeres:
        lengths = partial(telomere_effects, min_donors=settings.min_donors)
        steps.append(step("telomere", "telomere length", "tissue_telomeres", lengths, TELOMERE_SCHEMA))
    return steps


def _associate(source: str, analyse: Analysis, work: Work) -> None:
    gaps = work.workspace.read_table("blood_gaps").rename({"blood_gap": "gap_adj"})
    donors = work.read_table("donors").drop("age", "age_kind")
    effects = analyse(gaps.join(donors, on="donor_id", maintain_order="left"), work.read_table(source))
    marks = gaps.select("tissue", "beats_null").unique()
    work.write_table(effects.join(marks, on="tissue", maintain_order="left"))
