import io
import re
import shutil

import dagster as dg
import numpy as np
import polars as pl
import pytest

from histo_assets.defs.factory import build_definitions
from histo_assets.engine.status import progress
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.report.reading import everything, sections
from histo_assets_tests.support import histo

pytestmark = pytest.mark.slow


def sql(study, query):
    return pl.read_csv(io.StringIO(histo("sql", study, query, "--csv").stdout))


def recomputed(study, since=0):
    """Each partitioned asset's recomputed partitions according to Dagster, and its last event's id."""
    found, last = {}, since
    with dg.DagsterInstance.from_config(str(study / ".dagster")) as instance:
        for key in instance.all_asset_keys():
            wanted = dg.AssetRecordsFilter(key, after_storage_id=since)
            for record in instance.fetch_materializations(wanted, limit=5000).records:
                last = max(last, record.storage_id)
                if record.partition_key and record.asset_materialization.metadata["recomputed"].value:
                    found.setdefault(key.to_user_string(), set()).add(record.partition_key)
    return found, last


def test_the_demos_clocks_beat_guessing_and_find_the_planted_offsets(finished_demo):
    metrics = pl.read_csv(finished_demo / "results" / "metrics.csv")
    assert len(metrics) == 3
    assert (metrics["mae_years"] < 0.6 * metrics["baseline_mae_years"]).all()
    gaps = sql(finished_demo, "FROM age_gaps").join(
        pl.read_csv(finished_demo / "inputs" / "truth.csv"), on="slide_id"
    )
    assert np.corrcoef(gaps["gap_adj"], gaps["ageing_offset"] + gaps["tissue_offset"])[0, 1] > 0.6
    assert sql(
        finished_demo, "SELECT status, count(*), count(looks_like) FROM slide_qc GROUP BY 1"
    ).rows() == [("ok", 240, 0)]


def test_a_second_run_does_nothing_and_a_new_slide_redoes_its_tissue_only(demo_copy):
    first, last_event = recomputed(demo_copy)
    assert len(first["features/resnet18"]) == 240
    assert "Nothing was recomputed" in histo("demo", demo_copy).stdout
    assert recomputed(demo_copy, last_event) == ({}, last_event)

    slides = demo_copy / "inputs" / "slides"
    shutil.copy(slides / "DEMO-001-0226.svs", slides / "nouveau, é [1].svs")
    (slides / "broken.svs").write_bytes((slides / "DEMO-002-0226.svs").read_bytes()[:50_000])
    with (demo_copy / "inputs" / "metadata.csv").open("a") as table:
        table.write('"nouveau, é [1]",NEW-1,Lung,33,male\nbroken,NEW-2,Liver,50,male\n')
    result = histo("run", demo_copy, check=False)
    assert result.returncode == 1
    assert "slide_mask broken: truncated" in result.stderr
    redone, _ = recomputed(demo_copy, last_event)
    (new_key,) = redone["slide_mask"]
    per_slide = dict.fromkeys(["slide_mask", "slide_tiles", "features/resnet18"], {new_key})  # noqa: RUF024
    assert {name: redone.pop(name) for name in per_slide} == per_slide
    assert {"clock", "age_gaps"} <= redone.keys()
    assert all(keys == {"lung"} for keys in redone.values())
    assert "slide_mask broken: truncated" in histo("status", demo_copy).stdout
    assert sql(demo_copy, "SELECT slide_id, status FROM slide_qc WHERE status <> 'ok'").rows() == [
        ("broken", "truncated")
    ]
    assert sql(demo_copy, "SELECT slide_id FROM age_gaps WHERE donor_id = 'NEW-1'").item() == "nouveau, é [1]"


def test_a_slide_scores_the_same_from_its_file_and_from_the_studys_features(finished_demo, tmp_path):
    clock = finished_demo / "results" / "clocks" / "lung.clock"
    slide = finished_demo / "inputs" / "slides" / "DEMO-007-0226.svs"
    features = finished_demo / "artifacts" / "slide_features" / "resnet18.h5ad"
    histo("score", slide, "--clock", clock, "--out", tmp_path / "one.csv")
    histo("score", features, "--clock", clock, "--out", tmp_path / "all.csv")
    one, batch = (
        pl.read_csv(tmp_path / "one.csv"),
        pl.read_csv(tmp_path / "all.csv").filter(slide_id=slide.stem),
    )
    assert one["predicted_age"].item() == pytest.approx(batch["predicted_age"].item(), abs=1e-3)

    histo("embed", slide, "--out", tmp_path / "other.h5ad", "--encoder", "resnet18", "--widths", "224")
    refusal = histo(
        "score", tmp_path / "other.h5ad", "--clock", clock, "--out", tmp_path / "x.csv", check=False
    )
    assert "widths" in refusal.stderr


def test_a_study_of_real_nuclear_features(shared_data, tmp_path):
    gtex, study = shared_data / "gtex", tmp_path / "study"
    started = histo(
        *("init", study, "--metadata", gtex / "GTEx Portal.csv"),
        *("--features", shared_data / "features" / "hisnuc_nuclear_features.csv"),
        *("--phenotypes", gtex / "GTEx_Analysis_v8_Annotations_SubjectPhenotypesDS.txt"),
    )
    assert "10,206" in started.stdout
    assert "979 of 980" in started.stdout
    assert "midpoints" in histo("run", study).stdout
    assert len(list((study / "results" / "clocks").iterdir())) == 12
    assert sql(study, "SELECT count(*), count(DISTINCT tissue) AS n FROM slides").rows() == [(25_713, 40)]
    metrics = sql(study, "FROM clock_metrics")
    assert (metrics["mae_years"] < metrics["baseline_mae_years"]).all()
    assert metrics["drift_years"].max() < 2


def test_commands_refuse_what_would_lose_work(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "not a demo" in histo("demo", tmp_path, check=False).stderr
    assert "not a study" in histo("run", tmp_path, check=False).stderr
    (tmp_path / "study.toml").write_text("# mine")
    assert "exists already" in histo("init", tmp_path, "--metadata", "x.csv", check=False).stderr
    assert (tmp_path / "study.toml").read_text() == "# mine"


def test_the_full_demo_runs_every_asset_and_its_definitions_load(demo_copy):
    histo("demo", demo_copy, "--full")
    workspace = open_workspace(demo_copy)
    table = progress(workspace)
    assert table["fresh"].min() > 0
    assert table.select("missing", "stale", "failed", "waiting").sum_horizontal().sum() == 0
    assert {"cohort_scores", "pathology_effects", "gene_effects", "disease_effects"} <= set(
        sql(demo_copy, "SHOW TABLES")["name"]
    )
    losses = sql(demo_copy, "SELECT validation_loss FROM fine_tune_epochs ORDER BY epoch").to_series()
    assert losses[1:].min() < losses[0], "fine-tuning should beat its frozen start"
    report, shared = (demo_copy / "results" / name for name in ("report.html", "shareable/report.html"))
    assert sections(report)[5:] == ["Analyses", "External cohorts", "Models", "Blood", "Methods"]
    histo("report", demo_copy, "--shareable")
    private = re.compile(r"DEMO-\d|EXT-\d|\[bitmap\]")
    assert len(set(private.findall(everything(report)))) > 3
    assert not private.findall(everything(shared))
    assert "Nothing was recomputed" in histo("run", demo_copy).stdout
    dg.Definitions.validate_loadable(build_definitions(demo_copy))
