"""A study shares its folder with the user's files, and drops none of the user's input."""

import os
import shutil

import duckdb
import polars as pl
import pytest

from histo_assets.defs.running import run_study
from histo_assets.demo.study import add_settings, make_demo
from histo_assets.engine.warehouse import query
from histo_assets.errors import HistoError
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.clocks.made_up import made_up
from histo_assets_tests.support import build_all, contents, histo_here

pytestmark = pytest.mark.slow

SELECTION = "[r]esults,warehouse,marts"


@pytest.fixture
def tables(tmp_path):
    data = made_up(40, noise=40)
    features = pl.DataFrame(data.values, schema=data.names).with_columns(data.obs["slide_id"])
    own = {"Pack years": pl.int_range(pl.len()), "code": pl.lit("007"), "gap": pl.lit("wide")}
    data.obs.drop("age_kind").with_columns(**own).write_csv(tmp_path / "slides.csv")
    return features, tmp_path / "slides.csv"


def init(study, tables, *parts):
    features, metadata = tables
    options = []
    for number, part in enumerate(parts or [features]):
        part.write_parquet(path := metadata.with_name(f"features{number}.parquet"))
        options += ["--features", path]
    return histo_here("init", study, "--metadata", metadata, *options).output


@pytest.fixture
def study(tables, tmp_path):
    init(tmp_path / "study", tables)
    return tmp_path / "study"


def write_notes(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("my own notes\n")


TAKEN = ["results/metrics.csv", "results/clocks/lung.clock", "results/report.html", "warehouse.duckdb"]


@pytest.mark.parametrize("name", [*TAKEN, "artifacts/figure.txt"])
def test_init_names_a_file_that_a_run_would_overwrite(tables, tmp_path, name):
    write_notes(tmp_path / "study" / name)
    with pytest.raises(HistoError, match=name.removesuffix("/figure.txt")):
        init(tmp_path / "study", tables)
    assert contents(tmp_path / "study") == {name: b"my own notes\n"}


@pytest.mark.parametrize("name", TAKEN)
def test_a_run_stops_at_such_a_file_before_any_work(study, name):
    write_notes(study / name)
    before = contents(study)
    with pytest.raises(HistoError, match=f"{name} .* will not be overwritten"):
        run_study(study)
    assert contents(study) == before


def test_other_files_among_the_results_stay(study):
    for name in ("results/notes.txt", "results/clocks/theirs.clock"):
        write_notes(study / name)
    for seed in (0, 1):
        add_settings(study, {"clock": {"seed": seed}})
        build_all(study, SELECTION)
    assert {"notes.txt", "clocks/theirs.clock", "clocks/lung.clock"} <= contents(study / "results").keys()


def test_results_are_still_ours_once_the_artifacts_are_deleted(study):
    build_all(study, SELECTION + ",variable_effects")
    before = contents(study / "results")
    shutil.rmtree(study / "artifacts")
    build_all(study, SELECTION)
    assert contents(study / "results") == before


def test_report_replaces_only_a_report(study, tmp_path):
    build_all(study, SELECTION)
    write_notes(tmp_path / "mine.html")
    with pytest.raises(HistoError, match=r"mine\.html .* will not be overwritten"):
        histo_here("report", study, "--out", tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "my own notes\n"
    assert [histo_here("report", study, "--out", tmp_path / "a.html").exit_code for _ in range(2)] == [0, 0]
    assert not (tmp_path / "a.html").stat().st_mode & 0o077


def test_the_demo_overwrites_nothing(tmp_path):
    write_notes(tmp_path / "inputs" / "metadata.csv")
    with pytest.raises(HistoError, match="not a demo"):
        make_demo(tmp_path)
    assert contents(tmp_path) == {"inputs/metadata.csv": b"my own notes\n"}


@pytest.mark.parametrize(
    "split",
    [
        lambda table: (table[:25], table[25:]),
        lambda table: (table.select("slide_id", "f0", "f1"), table.drop("f0", "f1").reverse()),
    ],
    ids=["more slides", "more columns"],
)
def test_every_feature_file_is_used(study, tables, tmp_path, split):
    build_all(study, SELECTION)
    init(other := tmp_path / "other", tables, *split(tables[0]))
    build_all(other, SELECTION)
    assert contents(other / "results")["age_gaps.csv"] == contents(study / "results")["age_gaps.csv"]


def test_the_users_columns_reach_the_warehouse(study):
    build_all(study, SELECTION)
    for table in ("slides", "slide_ages"):
        found = query(
            study / "warehouse.duckdb", f'SELECT sum("Pack years"), max(code), max(own_gap) FROM {table}'
        )
        assert found.row(0) == (sum(range(40)), "007", "wide")


def test_tables_and_views_added_to_the_warehouse_stay(study):
    build_all(study, SELECTION)
    with duckdb.connect(study / "warehouse.duckdb") as database:
        database.sql("CREATE TABLE mine AS SELECT 42 AS answer; COMMENT ON TABLE mine IS 'typed by hand'")
        database.sql("CREATE VIEW my_folds AS SELECT count(DISTINCT fold) FROM age_gaps")
    for folds in (3, 4):
        add_settings(study, {"clock": {"folds": folds}})
        build_all(study, SELECTION)
        assert query(study / "warehouse.duckdb", "FROM mine, my_folds").row(0) == (42, folds)


def test_init_names_a_path_that_does_not_exist(tmp_path):
    (tmp_path / "a.svs").touch()
    (tmp_path / "slides.csv").write_text("path,donor_id,tissue,age\na.svs,1,Lung,50\ngone/b.svs,2,Lung,60\n")
    said = histo_here("init", tmp_path / "study", "--metadata", tmp_path / "slides.csv").output
    assert f"does not exist: 1 ({tmp_path}/gone/b.svs)" in said


def test_a_read_only_study_is_named(study, monkeypatch):
    # The administrator may write anywhere, whatever the folder's mode.
    monkeypatch.setattr(os, "access", lambda path, _: path != study)
    with pytest.raises(HistoError, match="is read-only"):
        run_study(study)


def test_a_study_keeps_copies_in_one_fold_and_refuses_an_age_column(tables, tmp_path):
    features, metadata = tables
    rows, again = pl.read_csv(metadata), pl.col("slide_id") + "b"
    pl.concat([rows, rows.with_columns(again, pl.col("donor_id") + "b")]).write_csv(metadata)
    init(study := tmp_path / "copies", tables, features, features.with_columns(again))
    build_all(study, "age_gaps")
    gaps = open_workspace(study).read_table("age_gaps")
    assert len(gaps) == 80
    assert gaps.select(pl.n_unique("fold").over(pl.col("slide_id").str.strip_suffix("b"))).max().item() == 1

    init(study := tmp_path / "stray", tables, features.with_columns(y=rows["age"].round(0) * 12))
    assert "'y' is the age itself" in run_study(study, "clock").failed[0].stamp.error
