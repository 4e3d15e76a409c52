import gzip
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from histo_assets.analyses.methylation import read as source
from histo_assets.analyses.methylation.clocks import load_clocks, methylation_ages
from histo_assets.analyses.methylation.comparison import methylation_agreement, outcomes_by_clock, paired_gaps
from histo_assets.analyses.settings import AnalysisSettings
from histo_assets.analyses.telomeres.effects import telomere_effects
from histo_assets.errors import HistoError
from histo_assets_tests.analyses.people import assert_calibrated, gaps_table, reference

BETAS = "probe,a,b\ncg0,0.9,0.9\ncg1,0.25,NA\ncg2_TC11,0.25,0.5\ncg2_TC12,0.75,\ncg11,0,0\n"


@pytest.fixture(params=["whole", "streamed"])
def either_reader(request, monkeypatch):
    monkeypatch.setattr(source, "STREAM_FROM_BYTES", 0 if request.param == "streamed" else 2**30)
    monkeypatch.setattr(source, "_LINES_PER_BLOCK", 2)


def ages(path, **settings):
    clocks = load_clocks(AnalysisSettings(**settings))
    betas = source.Betas.from_table(
        source.read_betas(path, {probe for clock in clocks for probe in clock.probes})
    )
    samples = pl.DataFrame(
        {"sample_id": betas.samples, "donor_id": "d", "tissue": "t", "age": 40.0, "sex": "female"}
    )
    return methylation_ages(betas, samples, clocks)


@pytest.mark.usefixtures("either_reader")
def test_horvath_ages_match_the_published_ones(shared_data):
    folder = shared_data / "methylation"
    clocks = {
        "horvath": {"coefficients": folder / "Horvath2013_AdditionalFile3.csv", "transform": "horvath"},
        "hannum": {"coefficients": folder / "coef_Hannum.csv", "intercept": 0},
    }
    table = ages(folder / "horvath_example55_betas.csv.gz", methylation_clocks=clocks)
    published = dict(pl.read_csv(folder / "horvath_example55_expected.csv").rows())
    assert dict(table.filter(clock="horvath")["sample_id", "value"].rows()) == pytest.approx(
        published, abs=0.1
    )
    assert table.filter(clock="hannum")["value", "missing_share"].row(0) == (None, pytest.approx(64 / 71))


def test_a_missing_intercept_is_not_guessed(tmp_path):
    (tmp_path / "clock.csv").write_text("probe,coefficient\ncg1,2\n")
    with pytest.raises(HistoError, match="no intercept row"):
        load_clocks(AnalysisSettings(methylation_clocks={"x": {"coefficients": tmp_path / "clock.csv"}}))


@pytest.mark.usefixtures("either_reader")
@pytest.mark.parametrize(
    "text",
    [
        BETAS,
        BETAS.replace("probe", '""'),
        BETAS.replace(",", "\t"),
        "\ufeff" + BETAS.replace("\n", "\r\n"),
        BETAS.replace("cg1,", '"cg1",'),
        BETAS.removeprefix("probe,"),
    ],
    ids=["plain", "unnamed", "tabs", "excel", "quoted", "r"],
)
def test_betas_as_they_are_saved(tmp_path, text):
    (path := tmp_path / "betas.txt.gz").write_bytes(gzip.compress(text.encode()))
    table = source.read_betas(path, {"cg1", "cg2", "cg3"})
    assert (table.columns, table.rows()) == (["probe", "a", "b"], [("cg1", 0.25, None), ("cg2", 0.5, 0.5)])


@pytest.mark.usefixtures("either_reader")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"probe,a\ncg1,-3.2\n", "M-values"),
        (b"probe,a,a\ncg1,0.1,0.2\n", "id of its own"),
        (b"sample,cg1\na,0.1\n", "probes in rows"),
        (b"probe,a\ncg1,high\n", "not a number|a beta for each"),
        (gzip.compress(BETAS.encode(), mtime=0)[:-12], "incomplete"),
    ],
)
def test_bad_betas_are_refused(tmp_path, content, message):
    (path := tmp_path / "betas.csv").write_bytes(content)
    with pytest.raises(HistoError, match=message):
        source.read_betas(path, {"cg1"})


def test_pyaging_gets_its_probes_without_gaps_and_the_donors_age_and_sex(tmp_path, monkeypatch):
    def predict_age(data, name, verbose):
        data.obs[name] = data.to_df()[["cg2", "age", "female"]].sum(axis=1)

    clock = SimpleNamespace(features=["cg2", "age", "female"])
    stand_in = SimpleNamespace(load_clock=lambda name, verbose: clock, predict_age=predict_age)
    monkeypatch.setitem(sys.modules, "pyaging", SimpleNamespace(pred=stand_in))
    (path := tmp_path / "betas.csv").write_text(BETAS)
    assert (
        ages(path, pyaging_clocks=["DNAmTL"])["clock", "unit", "value"].rows()
        == [("dnamtl", "kilobases", 41.5)] * 2
    )


def test_agreement_comes_from_shared_gaps_and_never_from_shared_age():
    rng = np.random.default_rng(0)
    gaps = gaps_table(400, rng).with_columns(predicted_age=pl.col("age") + pl.col("gap_adj"))
    values = pl.concat(
        gaps.select(
            "donor_id",
            "tissue",
            clock=pl.lit(f"c{at:03}"),
            value=0.6 * pl.col("age") + (at == 0) * pl.col("gap_adj") + rng.normal(0, 4, 400),
        )
        for at in range(150)
    )
    paired = paired_gaps(gaps, values, 20)
    agreement = methylation_agreement(paired)
    assert agreement["r"][0] == pytest.approx(0.5**0.5, abs=0.07)
    assert agreement["prediction_r"].min() > 0.8
    assert_calibrated(agreement["p"][1:])
    fit = reference("value ~ gap_adj + age + sex", paired.filter(clock="c001")).fit()
    assert agreement["p"][1] == pytest.approx(fit.pvalues["gap_adj"], abs=0.02)

    lengths = gaps.with_columns(telomere_z=-0.1 * pl.col("gap_adj") + rng.normal(0, 0.5, 400))
    tests = {"telomeres": lambda rows: telomere_effects(rows, lengths).with_columns(outcome=pl.lit("length"))}
    effects = dict(outcomes_by_clock(paired.head(800), tests)["clock", "effect_sd"].rows())
    assert effects == pytest.approx({"histology": -0.4, "c000": -0.4 * 0.5**0.5, "c001": 0}, abs=0.08)
    outcomes = outcomes_by_clock(paired, tests).filter(~pl.col("clock").is_in(["histology", "c000"]))
    assert_calibrated(outcomes["p"])
    data = lengths.join(values.filter(clock="c001"), on="donor_id")
    assert outcomes["p"][0] == pytest.approx(
        reference("telomere_z ~ value + age + sex", data).fit().pvalues["value"], abs=0.02
    )
