"""A slide encoder leaves no features of single tiles, and runs only on a study's own slides."""

import pytest

from histo_assets.clocks.clock import write_clock
from histo_assets.clocks.fitting import fit_tissue
from histo_assets.clocks.settings import ClockSettings
from histo_assets.demo.study import add_settings
from histo_assets.errors import HistoError
from histo_assets.external_cohorts.steps.cohorts import study_cohorts
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace, switched_off
from histo_assets_tests.clocks.made_up import made_up, with_recipe


@pytest.fixture
def unbuilt(tmp_path):
    made_up(n=30).obs.write_csv(tmp_path / "metadata.csv")
    (tmp_path / "slides").mkdir()
    create_study(tmp_path / "study", tmp_path / "metadata.csv", tmp_path / "slides")
    return tmp_path / "study"


@pytest.mark.parametrize(
    ("encoders", "is_on"), [(["titan", "conch-v1.5"], False), (["conch-v1.5", "titan"], True)]
)
def test_tile_sampling_needs_clocks_on_a_tile_encoder(unbuilt, encoders, is_on):
    add_settings(unbuilt, {"embedding": {"encoders": encoders}, "validation": {"tile_sampling": True}})
    workspace = open_workspace(unbuilt)
    assert ("tile_reliability" in workspace.steps) is is_on
    assert any("tile sampling" in line for line in switched_off(workspace.study)) is not is_on


def test_a_cohort_refuses_a_clock_on_a_slide_encoder(unbuilt):
    features = with_recipe(made_up(n=30), "model, then titan")
    write_clock(fit_tissue(features, features.obs, ClockSettings(permutations=0)).clock, unbuilt / "a.clock")
    add_settings(unbuilt, {"cohorts": {"other": {"slides": "../slides", "clocks": ["a.clock"]}}})
    workspace = open_workspace(unbuilt)
    with pytest.raises(HistoError, match="built on the slide encoder own"):
        study_cohorts(workspace.study)[0].clocks(workspace)
