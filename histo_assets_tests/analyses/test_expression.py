import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact, spearmanr

from histo_assets.analyses.expression import gene_sets
from histo_assets.analyses.expression.enrichment import enrichment
from histo_assets.analyses.expression.gene_correlations import gene_correlations
from histo_assets.analyses.expression.genes import Expression, gene_counts, gene_effects
from histo_assets.analyses.expression.library_sizes import steady_library_sizes
from histo_assets.analyses.molecular_samples import match_samples
from histo_assets.errors import HistoError
from histo_assets.tables.counts import read_counts
from histo_assets.tables.metadata import read_metadata
from histo_assets_tests.analyses.people import assert_agrees, assert_calibrated, reference
from histo_assets_tests.analyses.transcripts import GENES, SETS, sets_of, tissue


def test_planted_genes_and_their_set_are_recovered():
    gaps, expression = tissue(0, -0.03)
    effects = gene_effects(gaps.reverse(), expression)
    of_gap = effects.filter(target="gap_adj")
    assert of_gap["effect_log"][:30].mean() == pytest.approx(-0.03, abs=0.002)
    assert effects["effect_log"][:30].mean() == pytest.approx(0.02, abs=0.002)
    assert_calibrated(of_gap["p"][30:])
    assert 30 <= gene_counts(effects).filter(target="gap_adj")["n_down"].item() <= 34
    fit = reference("x ~ gap_adj + age + sex", gaps.with_columns(x=expression.values[:, 50])).fit()
    assert_agrees(*of_gap["effect_log", "se_log"].row(50), fit, "gap_adj")

    tests = enrichment(effects, SETS).filter(target="gap_adj", direction="down")
    assert len(tests) == 40
    (row,) = tests.filter(pl.col("q") < 0.05).rows(named=True)
    others = row["n_selected"] - 30
    assert row["gene_set"] == "S00"
    assert np.log(row["p"]) == pytest.approx(
        np.log(fisher_exact([[30, others], [0, 1170 - others]], "greater")[1])
    )


def test_random_gene_lists_are_not_enriched():
    rng = np.random.default_rng(1)
    effects = pl.concat(
        pl.DataFrame({"gene": GENES, "direction": rng.choice(["up", "down", ""], 1200), "tissue": f"t{at}"})
        for at in range(10)
    ).with_columns(target=pl.lit("age"), age_kind=pl.lit("exact"), mean_log_cpm=5.0)
    tests = enrichment(effects, SETS)
    assert 0.01 < (tests["p"] < 0.05).mean() < 0.06
    assert tests["q"].min() > 0.05


def test_a_rise_in_abundant_genes_is_not_a_fall_in_all_others():
    gaps, planted = tissue(2, 0.03, n=300, n_changing=180)
    planted.values[:, :30] += 4
    rng = np.random.default_rng(0)
    depth = rng.uniform(0.5, 2, 300)
    counts = rng.poisson(depth[:, None] * np.exp(planted.values)).astype(np.float32)
    assert np.log(steady_library_sizes(counts) / depth).std() < 0.02

    def effects(*library_size):
        return gene_effects(gaps, Expression.from_counts(counts, planted.donors, GENES, *library_size))

    assert effects("total")["direction"][180:1200].count() > 1000
    for own, slope in zip(effects().partition_by("target"), (0.02, 0.03), strict=True):
        assert own["effect_log"][:180].mean() == pytest.approx(slope, abs=0.001)
        assert_calibrated(own["p"][180:])
    found = enrichment(effects(), SETS).filter(pl.col("q") < 0.05)
    assert set(found["gene_set", "direction"].rows()) == {(f"S{at:02}", "up") for at in range(6)}


def test_curated_genes_correlate_only_where_planted_and_agree_with_scipy():
    gaps, expression = tissue(3, 0.05, n=400)
    table = gene_correlations(gaps.reverse(), expression, SETS)
    planted, others = table[:30], table[30:]
    # The gap and the noise weigh the same, so Pearson's r is 0.71 and Spearman's a little less.
    assert planted["set_mean_rho"][0] == pytest.approx(planted["rho"].mean())
    assert planted["rho"].mean() == pytest.approx(0.68, abs=0.05)
    assert_calibrated(others["p"])
    assert (others["low_rho"] * others["high_rho"] < 0).mean() == pytest.approx(0.95, abs=0.025)
    row, data = table.filter(gene="G50").row(0, named=True), gaps.with_columns(x=expression.values[:, 50])
    assert row["unadjusted_rho"] == pytest.approx(spearmanr(data["x"], data["gap_adj"]).statistic)
    ranks = data.with_columns(pl.col("x", "gap_adj").rank())
    left = [reference(f"{side} ~ age + sex", ranks).fit().resid for side in ("x", "gap_adj")]
    assert row["rho"] == pytest.approx(np.corrcoef(left)[0, 1])
    assert gene_correlations(gaps, expression, sets_of({"absent": ["X"]})).is_empty()


def test_replicates_are_averaged_and_silent_genes_dropped():
    counts = np.array([[1, 3, 0], [3, 1, 0], [5, 5, 0]], np.float32)
    expression = Expression.from_counts(counts, ["b", "b", "a"], ["X", "Y", "Z"])
    assert (expression.donors, expression.genes) == (["a", "b"], ["X", "Y"])
    assert expression.values[:, 0] == pytest.approx([np.log1p(5e5), np.log1p([2.5e5, 7.5e5]).mean()])


def test_gtex_counts_match_their_slides(shared_data):
    counts = read_counts(next(shared_data.glob("gtex/*.gct.gz")))
    slides = read_metadata(shared_data / "gtex/GTEx Portal.csv", ["tissue"])
    assert match_samples(counts.samples, slides)["tissue"].count() == 13_797


def test_real_gene_set_files_are_read(shared_data):
    for path in shared_data.glob("genesets/*.gmt"):
        sets = gene_sets.read_gmt(path)
        assert sets["gene_set"].n_unique() == 50
        assert not sets["gene"].str.contains("^(NA|HTTP.*)$").any()


def test_a_gmt_saved_by_a_spreadsheet_is_read_and_a_csv_refused(tmp_path):
    path = tmp_path / "sets.gmt"
    path.write_bytes('"a, b"\t\tTp53\tTP53\t\t\r\n\t\t\r\n'.encode("utf-16"))
    assert gene_sets.read_gmt(path).rows() == [("sets", "a, b", "TP53")]
    path.write_text("a,b,TP53")
    with pytest.raises(HistoError, match="row 1"):
        gene_sets.read_gmt(path)


def test_an_enrichr_library_becomes_local_sets(monkeypatch):
    monkeypatch.setattr("gseapy.get_library", {"KEGG": {"Cycle": ["Cdk1"]}}.__getitem__)
    assert gene_sets.download_enrichr_library("KEGG").rows() == [("KEGG", "Cycle", "CDK1")]
    with pytest.raises(HistoError, match="'GO' from Enrichr"):
        gene_sets.download_enrichr_library("GO")
