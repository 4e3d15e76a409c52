"""Out-of-fold blood gaps through the same analyses as tissue gaps."""

from collections.abc import Callable
from functools import partial

import polars as pl

from histo_assets.analyses.blood.agreement import AGREEMENT_SCHEMA, agreement
from histo_assets.analyses.pathology import BURDEN_SCHEMA, PATHOLOGY_SCHEMA, burden_effects, pathology_effects
from histo_assets.analyses.telomeres import TELOMERE_SCHEMA, telomere_effects
from histo_assets.steps.analyses.inputs import has_pathology
from histo_assets.steps.blood.models import GROUP
from histo_assets.steps.step import Step, Work
from histo_assets.study import Study

Analysis = Callable[..., pl.DataFrame]


def association_steps(study: Study) -> list[Step]:
    settings = study.analysis

    def step(name: str, words: str, analyse: Analysis, schema: pl.Schema, *sources: str) -> Step:
        return Step(
            name,
            GROUP,
            f"Out-of-fold blood gaps against {words}.",
            build=partial(_associate, analyse, sources),
            deps=("blood_targets", "donors", *sources),
            optional_deps=("blood_gaps",),
            # An analysis is given its settings as the keywords of a `partial`.
            settings=lambda *_: getattr(analyse, "keywords", None),
            table=name,
            schema={**schema, "beats_null": pl.Boolean},
        )

    categories = partial(pathology_effects, min_cases=settings.min_cases, covariates=settings.adjust_for)
    burden = partial(burden_effects, covariates=settings.adjust_for)
    lengths = partial(telomere_effects, min_donors=settings.min_donors, covariates=settings.adjust_for)
    steps = [
        step("blood_agreement", "the tissue's gap, given how the donor died", agreement, AGREEMENT_SCHEMA)
    ]
    if has_pathology(study):
        steps += [
            step("blood_pathology_effects", "pathology", categories, PATHOLOGY_SCHEMA, "slide_pathology"),
            step("blood_burden_effects", "pathology burden", burden, BURDEN_SCHEMA, "pathology_burden"),
        ]
    if study.inputs.telomeres:
        steps.append(
            step("blood_telomere_effects", "telomeres", lengths, TELOMERE_SCHEMA, "tissue_telomeres")
        )
    return steps


def _associate(analyse: Analysis, sources: tuple[str, ...], work: Work) -> None:
    gaps = work.workspace.read_table("blood_gaps").rename({"blood_gap": "gap_adj"})
    donors = work.read_table("donors").drop("age", "age_kind")
    effects = analyse(gaps.join(donors, on="donor_id", maintain_order="left"), *map(work.read_table, sources))
    marks = gaps.select("tissue", "beats_null").unique()
    work.write_table(effects.join(marks, on="tissue", maintain_order="left"))
