"""What age gaps mean."""

from histo_assets.steps.analyses.expression import expression_steps, has_gene_sets
from histo_assets.steps.analyses.frame import gaps_step
from histo_assets.steps.analyses.inputs import (
    count_large_tissues,
    has_ischemic_time,
    has_pathology,
    source_steps,
)
from histo_assets.steps.analyses.methylation import has_methylation, methylation_steps
from histo_assets.steps.analyses.outcomes import outcome_steps
from histo_assets.steps.analyses.structure import map_step, structure_steps
from histo_assets.steps.step import Step
from histo_assets.study import Study


def steps(study: Study) -> list[Step]:
    found = source_steps(study) + ([map_step(study)] if study.analysis.umap else [])
    if count_large_tissues(study):
        found += [gaps_step(study), *structure_steps(study), *outcome_steps(study)]
        found += methylation_steps(study) if has_methylation(study) else []
        found += expression_steps(study) if study.inputs.counts else []
    return found


def switched_off(study: Study) -> list[str]:
    """For `histo status`: which file or setting would switch on what."""
    if not count_large_tissues(study):
        return [
            f"Off: analyses. No tissue has {study.analysis.min_slides} slides; lower analysis.min_slides."
        ]
    inputs = study.inputs
    switches = {
        "pathology. Add a pathology_categories column to the metadata table": has_pathology(study),
        "donor factors and comorbidity. Set inputs.dbgap_phenotypes": inputs.dbgap_phenotypes,
        "ischemic time. Add an ischemic_minutes column, or set inputs.dbgap_phenotypes": has_ischemic_time(
            study
        ),
        "telomeres. Set inputs.telomeres": inputs.telomeres,
        "methylation. Set inputs.methylation and analysis.methylation_clocks": has_methylation(study),
        "gene expression. Set inputs.counts": inputs.counts,
        "gene sets. Set inputs.counts and analysis.gene_sets": inputs.counts and has_gene_sets(study),
        "curated genes. Set inputs.counts and analysis.curated_genes": inputs.counts
        and study.analysis.curated_genes,
        "UMAP of slides and outlying donors. Set analysis.umap = true": study.analysis.umap,
    }
    return [f"Off: {line}." for line, is_on in switches.items() if not is_on]
