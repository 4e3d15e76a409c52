"""Commands without a study replace their own earlier output, as one set, and nothing else."""

import shutil
import stat

import numpy as np
import pandas as pd
import pytest

import histo_assets as ha
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets_tests.support import contents, histo_here


@pytest.fixture
def files(cohort, tmp_path):
    features, metadata = cohort
    features.to_csv(tmp_path / "features.csv")
    metadata.assign(tissue=["Lung", "Skin"] * 30).to_csv(tmp_path / "slides.csv", index=False)
    return tmp_path / "features.csv", tmp_path / "slides.csv"


@pytest.fixture
def clock(files, tmp_path):
    ha.fit(*files, permutations=0).write(tmp_path / "fitted")
    return tmp_path / "fitted" / "clocks" / "lung.clock"


@pytest.fixture
def slide(tmp_path):
    picture = paint_slide(TISSUES["Lung"], 50, 640, np.random.default_rng(0))
    write_picture_as_svs(tmp_path / "a.svs", picture, MPP, downsamples=(4,))
    return tmp_path / "a.svs"


def write_notes(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("my own notes\n")


@pytest.mark.parametrize("name", ["metrics.csv", "age_gaps.csv", "unused.csv", "clocks/skin.clock", "clocks"])
def test_fit_stops_at_a_file_of_the_users(files, fit_into, tmp_path, name):
    write_notes(tmp_path / "out" / name)
    with pytest.raises(ha.HistoError, match=f"out/{name} .* will not be overwritten"):
        fit_into(*files, tmp_path / "out")
    assert contents(tmp_path / "out") == {name: b"my own notes\n"}


def test_fit_never_overwrites_its_input_even_one_that_it_wrote(files, fit_into, tmp_path):
    fit_into(*files, out := tmp_path / "out")
    before = contents(out)
    with pytest.raises(ha.HistoError, match=r"age_gaps\.csv is one of the inputs"):
        fit_into(files[0], out / "age_gaps.csv", out)
    assert contents(out) == before


def test_an_output_that_was_edited_has_become_the_users(files, fit_into, tmp_path):
    fit_into(*files, out := tmp_path / "out")
    with (out / "metrics.csv").open("a") as file:
        file.write("checked by hand\n")
    before = contents(out)
    with pytest.raises(ha.HistoError, match=r"metrics\.csv has been changed"):
        fit_into(*files, out)
    assert contents(out) == before


@pytest.mark.parametrize("has_record", [True, False])
def test_a_second_fit_is_one_set_beside_the_users_files(files, fit_into, tmp_path, has_record):
    fit_into(*files, out := tmp_path / "out")
    write_notes(out / "clocks" / "theirs.clock")
    if not has_record:
        (out / ".fit.histo").unlink()
    pd.read_csv(files[1]).query("tissue == 'Lung'").to_csv(files[1], index=False)
    fit_into(*files, out)
    assert sorted(path.name for path in (out / "clocks").iterdir()) == ["lung.clock", "theirs.clock"]
    assert pd.read_csv(out / "metrics.csv")["tissue"].tolist() == ["Lung"]


def test_a_fit_that_fails_leaves_the_last_one(files, fit_into, tmp_path):
    fit_into(*files, out := tmp_path / "out")
    before = contents(out)
    pd.read_csv(files[1]).head(3).to_csv(files[1], index=False)
    with pytest.raises(ha.HistoError, match="No clock can be fitted"):
        fit_into(*files, out)
    assert contents(out) == before


def is_private(path):
    return not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_files_with_ages_are_private(files, fit_into, clock, tmp_path):
    fit_into(*files, out := tmp_path / "out")
    report, scores = tmp_path / "agreement", tmp_path / "scores.csv"
    histo_here(
        "score", files[0], "--clock", clock, "--metadata", files[1], "--out", scores, "--report", report
    )
    written = [scores, *(folder / name for folder in (out, report) for name in contents(folder))]
    assert len(written) > 6
    assert all(map(is_private, [out, report, *written]))


def test_score_replaces_only_scores(files, clock, tmp_path):
    def score(out):
        return histo_here("score", files[0], "--clock", clock, "--metadata", files[1], "--out", out)

    write_notes(tmp_path / "notes.csv")
    before = contents(tmp_path)
    for taken in (tmp_path / "notes.csv", *files, tmp_path / "fitted" / "age_gaps.csv"):
        with pytest.raises(ha.HistoError, match=f"{taken.name} .* will not be overwritten"):
            score(taken)
    assert contents(tmp_path) == before
    assert [score(tmp_path / "scores.csv").exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["a.overlay.png", "a.tiles.parquet"])
def test_tile_replaces_only_its_own(slide, tmp_path, name):
    write_notes((out := tmp_path / "out") / name)
    for tile in (lambda: ha.tile(slide, out), lambda: histo_here("tile", slide, "--out", out)):
        with pytest.raises(ha.HistoError, match=f"{name} .* will not be overwritten"):
            tile()
    assert contents(out) == {name: b"my own notes\n"}
    (out / name).unlink()
    assert ha.tile(slide, out).equals(ha.tile(slide, out))


def test_embed_stops_before_it_loads_a_model(slide, tmp_path, monkeypatch):
    monkeypatch.setattr("histo_assets.encoders.opening.open_encoder", lambda *_: pytest.fail("too late"))
    write_notes(tmp_path / "mine.h5ad")
    write_notes(tmp_path / "tiles" / "a.h5")
    with pytest.raises(ha.HistoError, match=r"mine\.h5ad .* will not be overwritten"):
        histo_here("embed", slide, "--out", tmp_path / "mine.h5ad")
    with pytest.raises(ha.HistoError, match=r"a\.h5 .* will not be overwritten"):
        ha.embed(slide, tile_features=tmp_path / "tiles")


def test_an_empty_folder_of_slides_is_named(slide, tmp_path):
    (tmp_path / "unmounted").mkdir()
    with pytest.raises(ha.HistoError, match="unmounted"):
        ha.tile([slide, tmp_path / "unmounted"], tmp_path / "out")


def test_a_link_is_not_written_through(files, fit_into, tmp_path):
    fit_into(*files, tmp_path / "first")
    shutil.copytree(tmp_path / "first", out := tmp_path / "out")
    (out / "metrics.csv").unlink()
    (out / "metrics.csv").symlink_to(tmp_path / "first" / "metrics.csv")
    with pytest.raises(ha.HistoError, match=r"metrics\.csv"):
        fit_into(*files, out)


def test_an_option_that_takes_one_value_is_refused_twice(files, tmp_path):
    with pytest.raises(ha.HistoError, match="--metadata is given 2 times"):
        histo_here("fit", files[0], "--metadata", files[1], "--metadata", files[1], "--out", tmp_path / "out")


def test_slides_of_a_format_that_is_not_searched_for_are_named(slide, tmp_path):
    (tmp_path / "b.dcm").touch()
    with pytest.warns(UserWarning, match=r"Left out .*: b\.dcm"):
        assert ha.tile(tmp_path, tmp_path / "out")["slide_id"].to_list() == ["a"]
