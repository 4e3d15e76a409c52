from fnmatch import fnmatchcase

from histo_assets.demo.study import add_settings
from histo_assets.reports.cells import interval_of
from histo_assets.steps.creation import create_study
from histo_assets.steps.graph import study_steps
from histo_assets.steps.report.guide import guide
from histo_assets.study import load_study

INPUTS = ("dbgap_phenotypes", "telomeres", "methylation", "counts", "sample_attributes")
EVERYTHING = {
    "inputs": dict.fromkeys(INPUTS, "unread"),
    "cohorts": {"other": {"slides": "unread", "clocks": ["Lung"]}},
    "validation": {"transfer": True, "organ_clocks": True, "regressors": "all", "tile_sampling": True},
    "models": {"fine_tune": {}, "graph": {}, "text": {}},
    "analysis": {
        "min_slides": 10,
        "curated_genes": "unread",
        "umap": True,
        "gene_sets": ["unread"],
        "pyaging_clocks": ["unread"],
    },
    "blood": {"archs4": "unread"},
}


def test_the_guide_names_only_steps_and_columns_that_exist(odd_study, tmp_path):
    create_study(tmp_path, load_study(odd_study).inputs.metadata)
    add_settings(tmp_path, EVERYTHING)
    steps = {step.name: step for step in study_steps(load_study(tmp_path))}
    for entry in guide():
        (step,) = (step for name, step in steps.items() if fnmatchcase(name, entry.step))
        schema = set((steps["cohort_agreement"] if "*" in entry.step else step).schema)
        used = {*entry.labels, *entry.columns, *entry.where, *(key.strip("-|") for key in entry.order)}
        if share := entry.share:
            used |= {
                "age_kind",
                *share.donors,
                *share.where,
                share.case_donors,
                share.case_slides,
                share.measure,
            }
            assert set(share.measured_in) <= steps.keys()
            assert not used & {"slide_id", "donor_id", "reason"}
        assert used - {None} <= schema, entry.step
        assert (entry.figures_of or step.name) in steps
        assert not entry.axis or interval_of(entry.columns[0], schema), entry.step
