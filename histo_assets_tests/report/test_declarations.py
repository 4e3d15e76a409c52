from pathlib import Path

from histo_assets.figures.cells import interval_of
from histo_assets.studies.registry import features, switched_off


def test_steps_show_only_columns_that_exist(every_step):
    blocks = [(step, shown) for step in every_step.values() for shown in step.shown]
    assert len(blocks) > 35
    for step, shown in blocks:
        schema = set((every_step["cohort_agreement"] if step.name.startswith("cohorts/") else step).schema)
        used = {*shown.labels, *shown.columns, *shown.where, *(key.strip("-|") for key in shown.order)}
        if share := shown.share:
            used |= {"age_kind", *share.donors, *share.where, share.case_donors, share.case_slides}
            assert not used & {"slide_id", "donor_id", "reason"}
        assert used - {None} <= schema, step.name
        assert (shown.figures_of or step.name) in every_step
        assert not shown.axis or interval_of(shown.columns[0], schema), step.name


def test_each_feature_knows_its_steps_by_name_and_has_its_page(with_everything):
    assert switched_off(with_everything) == []
    for feature in features():
        assert (Path(__file__).parents[2] / "docs" / f"{feature.manual}.md").exists()
        for step in feature.steps(with_everything) if feature.needs else ():
            assert feature.has_asset(step.name), step.name
