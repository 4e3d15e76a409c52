import numpy as np
import polars as pl
import pytest

import histo_assets as ha
from histo_assets.demo.study import add_settings
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets.tables.features import read_features
from histo_assets_tests.clocks.real_lung import frame
from histo_assets_tests.report.reading import everything
from histo_assets_tests.support import build_all, histo_here
from histo_assets_tests.tables.tile_folders import write_tiles

pytestmark = pytest.mark.slow

ODD = 'diet"; DROP TABLE slides; <b>'


@pytest.fixture
def study(tmp_path):
    """Sixty mice, sampled twice. A rich diet adds a quarter of a year, and shortens life."""
    rng, n = np.random.default_rng(0), 60
    diet = np.array(["chow"] * 30 + ["rich"] * 26 + ["plantedrare"] * 4)
    first = pl.DataFrame(
        {
            "donor_id": [f"m{at}" for at in range(n)],
            "tissue": "Skin",
            "age_weeks": rng.integers(8, 80, n),
            ODD: diet,
        }
    )
    first = first.with_columns(
        weeks=rng.exponential(np.where(diet == "rich", 10, 40)), died=np.resize([1, 1, 0], n)
    )
    sheet = pl.concat([first, first.with_columns(pl.col("age_weeks") + 20)]).with_columns(
        slide_id=pl.format("s{}", pl.int_range(2 * n))
    )
    sheet.write_csv(tmp_path / "sheet.csv")
    looks = sheet["age_weeks"] / 52 + 0.25 * (sheet[ODD] == "rich")
    values = np.outer(looks, rng.normal(size=10)) + rng.normal(0, 0.2, (2 * n, 10))
    for slide_id, mean in zip(sheet["slide_id"], values, strict=True):
        write_tiles(tmp_path / "features" / f"{slide_id}.h5", mean)
    create_study(folder := tmp_path / "study", tmp_path / "sheet.csv", None, [tmp_path / "features"])
    settings = {
        "clock": {"controls": f"{ODD}=chow", "permutations": 20},
        "variables": {"survival": ["weeks", "died"]},
    }
    add_settings(folder, settings)
    return folder


def test_a_study_of_mice_answers_as_the_command_does_and_shares_no_small_group(study, tmp_path):
    build_all(study)
    read = open_workspace(study).read_table
    effects, survival = read("variable_effects"), read("survival_effects").row(0, named=True)
    assert effects.filter(level="rich")["effect_years"].item() == pytest.approx(0.25, abs=0.05)
    assert (survival["per_years"], survival["hazard_ratio_low"] > 1) == (0.25, True)
    assert read("donor_changes")["q"].min() > 0.05
    alone = ha.associate(study / "results/age_gaps.csv", tmp_path / "sheet.csv", survival=["weeks", "died"])
    assert alone.effects["p"].to_list() == pytest.approx(effects["p"].to_list())
    assert ODD.replace('"', '""') in histo_here("sql", study, "FROM variable_effects", "--csv").stdout
    page = (study / "results/report.html").read_text()
    assert (
        "Your variables</h3>" in page,
        "to under" in everything(study / "results/report.html"),
        ODD in page,
    ) == (True, True, False)
    assert "plantedrare" in page
    histo_here("report", study, "--shareable", "--out", shared := tmp_path / "shared.html")
    assert ("rich" in everything(shared), "plantedrare" in everything(shared)) == (True, False)

    pl.read_csv(tmp_path / "sheet.csv").with_columns(cage=pl.int_range(120) % 3).write_csv(
        tmp_path / "sheet.csv"
    )
    built = {name for name, _ in build_all(study)}
    assert ("variable_effects" in built, built & {"pooled_features", "clock"}) == (True, set())
    write_tiles(tmp_path / "features" / "s0.h5", np.ones(10))
    assert {"pooled_features", "clock"} <= {name for name, _ in build_all(study, "clock")}


@pytest.mark.parametrize("source", ["features", "table.parquet"])
def test_a_scheduled_cohort_takes_features(study, tmp_path, source):
    whole = ha.inspect(tmp_path / "features")["n_slides"]
    frame(read_features(tmp_path / "features")).write_parquet(tmp_path / "table.parquet")
    cohort = {"features": f"../{source}", "clocks": ["Skin"], "metadata": "../sheet.csv", "settle_seconds": 0}
    add_settings(study, {"cohorts": {"new": cohort}})
    build_all(study, "cohorts/new/*")
    scores = pl.read_csv(study / "cohorts/new/scores.csv").sort("slide_id")
    alone = ha.score(tmp_path / source, study / "artifacts/clock/skin.clock").sort("slide_id")
    assert (len(scores), scores["predicted_age"].to_list()) == (whole, alone["predicted_age"].to_list())
    effects = pl.read_csv(study / "cohorts/new/variable_effects.csv")
    assert effects.filter(level="rich")["effect_years"].item() == pytest.approx(0.25, abs=0.05)

    write_tiles(tmp_path / "features" / "new.h5", np.ones(10))
    frame(read_features(tmp_path / "features")).write_parquet(tmp_path / "table.parquet")
    assert [key for name, key in build_all(study, "cohorts/new/*") if name.endswith("slide_scores")] == [
        "new"
    ]
