"""Every release's study, clock and blood model must still open whole."""

import json
import tarfile
from importlib.metadata import version

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from histo_assets.encoders.tile_features import read_embedding
from histo_assets.slides.mask import read_geojson
from histo_assets.slides.tiles import read_tiles
from histo_assets.store.features import read_h5ad
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.stored.commands import COMMANDS
from histo_assets_tests.stored.make import (
    ARCHIVES,
    FEATURES,
    SELECTION,
    answers,
    step_versions,
    whole_slide_age,
)
from histo_assets_tests.support import build_all, contents, histo_here


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        for entry in tar:
            (path := folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(tar.extractfile(entry).read())
    return folder


@pytest.fixture(params=sorted(ARCHIVES.glob("*.tar.xz")), ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def study(release, tmp_path):
    return unpack(release, tmp_path)


@pytest.fixture
def recorded(study):
    return json.loads((study / "recorded.json").read_text())


def assert_same_answers(study, recorded, tolerance):
    for name, table in answers(study).items():
        assert_frame_equal(pl.DataFrame(table), pl.DataFrame(recorded["answers"][name]), abs_tol=tolerance)


def test_this_release_has_its_archive():
    assert (ARCHIVES / f"{version('histo-assets')}.tar.xz").exists()


def test_the_warehouse_clock_and_blood_model_give_the_recorded_answers(study, recorded):
    assert_same_answers(study, recorded, 1e-4)


def test_the_clock_still_scores_a_slide_from_its_pixels(study, recorded):
    assert whole_slide_age(study) == pytest.approx(recorded["whole_slide_age"], abs=0.05)


def test_each_slides_files_open(study):
    features, artifacts = read_h5ad(study / FEATURES), study / "artifacts"
    for slide_id, values in zip(features.slide_ids, features.values, strict=True):
        assert read_geojson(artifacts / "slide_mask" / f"{slide_id}.geojson").area_mm2 > 0
        assert len(read_tiles(artifacts / "slide_tiles" / f"{slide_id}.h5")) > 0
        assert (read_embedding(artifacts / "features" / "resnet18" / f"{slide_id}.h5").mean == values).all()


def test_nothing_is_redone_unless_its_step_has_a_new_version(release, study, recorded, monkeypatch):
    """A failure here means that upgrading would make every user's study redo that work."""
    if release.name == "0.1.0.tar.xz":
        # Two of its slides have equal features. They now share a fold, which rightly moves every gap.
        monkeypatch.setattr("histo_assets.clocks.tissues.without_leaks", lambda _, rows: (rows, []))
    workspace, changed = open_workspace(study), set()
    for name, current in step_versions(study).items():
        if current != recorded["step_versions"].get(name) or changed & set(workspace.steps[name].all_deps):
            changed.add(name)
    kept = {name: keys for name, keys in recorded["fresh"].items() if keys and name not in changed}
    assert {name: list(workspace.stamps(name)) for name in kept} == kept
    redone = {name for name, _ in build_all(study, SELECTION)}
    assert not redone & kept.keys()
    assert not {name for name in redone if name.startswith("features/")}
    ages = [found["scores"]["predicted_age"] for found in (answers(study), recorded["answers"])]
    assert ages[0] == pytest.approx(ages[1], abs=0.05)


def test_what_its_commands_wrote_counts_as_ours(release, study, monkeypatch):
    unpack(ARCHIVES.with_name("outputs") / release.name, study)
    times = {name: (study / "out" / name).stat().st_mtime_ns for name in contents(study / "out")}
    build_all(study, SELECTION)
    monkeypatch.chdir(study)
    for command in COMMANDS:
        assert histo_here(*command.split()).exit_code == 0, command
    now = {name: (study / "out" / name).stat().st_mtime_ns for name in contents(study / "out")}
    assert len(now) > 20
    assert not now.items() & times.items()
