"""Steps that relate age gaps to pathology and the burden of disease."""

from functools import partial

import polars as pl

from histo_assets.analyses.gap_tables import systemic_gaps
from histo_assets.analyses.pathology import effects as pathology
from histo_assets.analyses.pathology import figures
from histo_assets.analyses.steps.frame import GAPS, Analysis, analysis_feature, is_varied
from histo_assets.analyses.steps.survey import has_pathology
from histo_assets.engine.feature import Feature, Need
from histo_assets.engine.presentation import Sharing, Shown
from histo_assets.engine.step import Step, Task
from histo_assets.study import Study

HAS_PATHOLOGY = Need(has_pathology, "Add a pathology_categories column to the metadata table.")


def _categories(_study: Study) -> list[Step]:
    return [
        Step(
            "raw_pathology",
            "sources",
            "The metadata table's pathology categories, a row for each slide and category.",
            build=_split_categories,
            deps=("raw_slides",),
            table="raw_pathology",
            schema={"slide_id": pl.String, "category": pl.String},
        )
    ]


def burden_tables(study: Study) -> tuple[str, ...]:
    present = {"pathology_burden": has_pathology(study), "comorbidity_counts": study.inputs.dbgap_phenotypes}
    return tuple(name for name, is_there in present.items() if is_there)


def read_burden(task: Task) -> pl.DataFrame:
    return pl.concat(map(task.read_table, burden_tables(task.workspace.study)))


def _pathology(study: Study) -> list[Step]:
    settings = study.analysis
    return Analysis(
        "pathology_effects",
        "How many years older a tissue looks with each pathology category than without it.",
        pathology.PATHOLOGY_SCHEMA,
        test=lambda task, gaps: pathology.pathology_effects(
            gaps, task.read_table("slide_pathology"), settings.min_cases, settings.adjust_for
        ),
        draw=lambda task, path, effects: figures.draw_pathology(
            path, effects, task.read_table(GAPS), task.read_table("slide_pathology")
        ),
        tables=("slide_pathology",),
        settings=("min_cases",),
        shown=(
            Shown(
                "Pathology",
                "Right of zero, slides with the finding look older than those without it from donors "
                "of the same age.",
                labels=("tissue", "category"),
                columns=("effect_years", "q", "n_cases", "n"),
                order=("p",),
                axis="Age gap, with the finding minus without (years)",
                share=Sharing(("n",), case_slides="n_cases"),
            ),
        ),
    ).steps(study)


def _burden(study: Study) -> list[Step]:
    def test(task: Task, gaps: pl.DataFrame) -> pl.DataFrame:
        return pathology.burden_effects(gaps, read_burden(task), study.analysis.adjust_for)

    return Analysis(
        "burden_effects",
        "Years of age gap for each pathology finding in the donor's body, and for each of their diseases.",
        pathology.BURDEN_SCHEMA,
        test=test,
        pool=lambda task, gaps: test(task, systemic_gaps(gaps, study.analysis.adjust_for)),
        draw=lambda task, path, effects: figures.draw_burden(
            path,
            effects,
            systemic_gaps(task.read_table(GAPS), study.analysis.adjust_for).join(
                read_burden(task), on="donor_id", maintain_order="left"
            ),
        ),
        tables=burden_tables(study),
        shown=(
            Shown(
                "Burden of disease",
                "Right of zero, the tissue looks older in donors with more findings or diseases; "
                "systemic is a donor's mean over tissues.",
                labels=("tissue", "measure"),
                columns=("effect_years", "r", "q", "n"),
                order=("p",),
                axis="Years of gap per unit of the measure",
                share=Sharing(
                    ("n",),
                    is_varied=partial(is_varied, "measure", ("pathology_burden", "comorbidity_counts")),
                ),
            ),
        ),
        shows_donors=False,
    ).steps(study)


def _split_categories(task: Task) -> None:
    tokens = pl.col("pathology_categories").str.to_lowercase().str.extract_all(r"[^,;\s]([^,;]*[^,;\s])?")
    listed = task.read_table("raw_slides").select("slide_id", category=tokens)
    task.write_table(listed.explode("category").drop_nulls().unique().sort(pl.all()))


FEATURES = [
    Feature("pathology findings", _categories, "tables", needs=(HAS_PATHOLOGY,), assets=("raw_pathology",)),
    analysis_feature("pathology", _pathology, HAS_PATHOLOGY, assets=("pathology_effects*",)),
    analysis_feature(
        "burden of disease", _burden, Need(burden_tables, HAS_PATHOLOGY.advice), assets=("burden_effects*",)
    ),
]
