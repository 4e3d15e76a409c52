import shutil

import pytest

from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.demo.plan import plan_demo
from histo_assets.demo.study import add_settings
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets.studies.creation import create_study
from histo_assets_tests.support import build_all


@pytest.fixture(scope="session")
def lung_study(tmp_path_factory):
    """Sixteen small slides at one width, and their clock. Read only."""
    plan = plan_demo(tmp_path_factory.mktemp("lung"), n_donors=16)
    rows, rng = plan.slides.filter(tissue="Lung"), plan.rng("slides")
    (plan.inputs / "slides").mkdir(parents=True)
    for slide_id, age in rows.select("slide_id", "apparent_age").rows():
        picture = paint_slide(TISSUES["Lung"], age, 900, rng)
        write_picture_as_svs(plan.inputs / "slides" / f"{slide_id}.svs", picture, MPP, downsamples=(4,))
    rows.select("slide_id", "donor_id", "tissue", "age").write_csv(plan.inputs / "metadata.csv")
    create_study(plan.folder, plan.inputs / "metadata.csv", plan.inputs / "slides", [], [], "resnet18")
    add_settings(plan.folder, {"tiling": {"widths": [224]}, "embedding": {"max_tiles": 8}})
    build_all(plan.folder, "results,age_gaps")
    return plan.folder


@pytest.fixture
def study(lung_study, tmp_path):
    folder = shutil.copytree(lung_study, tmp_path / "study")
    (folder / "incoming").mkdir()
    cohort = {"slides": "incoming", "clocks": ["Lung"], "tissue": "Lung", "settle_seconds": 0}
    add_settings(folder, {"cohorts": {"St. Mary's": cohort}})
    return folder


@pytest.fixture
def slides(lung_study):
    return sorted((lung_study / "inputs" / "slides").iterdir())
