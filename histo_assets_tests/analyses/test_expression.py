import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy.stats import fisher_exact

from histo_assets.analyses.enrichment import enrichment
from histo_assets.analyses.expression import Expression, gene_counts, gene_effects
from histo_assets.analyses.molecular_samples import match_samples
from histo_assets.analyses.signatures import biological_against_calendar, signature_effects, signature_scores
from histo_assets.errors import HistoError
from histo_assets.sources import gene_sets
from histo_assets.sources.counts import read_counts
from histo_assets.sources.metadata import read_metadata
from histo_assets_tests.analyses.people import assert_calibrated, gaps_table

GENES = [f"G{at}" for at in range(1200)]
SETS = pl.DataFrame({"library": "test", "gene_set": [f"S{at // 30:02}" for at in range(1200)], "gene": GENES})


def tissue(seed, per_gap_year, n=150):
    """The first set rises by 0.02 a year of age."""
    rng = np.random.default_rng(seed)
    gaps = gaps_table(n, rng).with_columns(age_bio=pl.col("age") + pl.col("gap_adj"))
    values = rng.uniform(3, 8, 1200) + rng.normal(0, 0.2, (n, 1200))
    values[:, :30] += gaps.select(0.02 * (pl.col("age") - 45) + per_gap_year * pl.col("gap_adj")).to_numpy()
    return gaps, Expression(gaps["donor_id"].to_list(), GENES, values.astype(np.float32))


def test_planted_genes_and_their_set_are_recovered():
    gaps, expression = tissue(0, -0.03)
    effects = gene_effects(gaps.reverse(), expression)
    of_gap = effects.filter(target="gap_adj")
    assert of_gap["effect_log"][:30].mean() == pytest.approx(-0.03, abs=0.002)
    assert effects["effect_log"][:30].mean() == pytest.approx(0.02, abs=0.002)
    assert_calibrated(of_gap["p"][30:])
    assert 30 <= gene_counts(effects).filter(target="gap_adj")["n_down"].item() <= 34
    fit = smf.ols("x ~ gap_adj + age + sex", gaps.with_columns(x=expression.values[:, 50]).to_pandas()).fit()
    assert of_gap["p"][50] == pytest.approx(fit.pvalues["gap_adj"])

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


def test_scores_agree_with_scanpy():
    import scanpy as sc

    _, expression = tissue(2, 0.02, n=30)
    data = sc.AnnData(expression.values)
    data.var_names = GENES
    sc.tl.score_genes(data, GENES[:30], ctrl_size=len(GENES))
    np.testing.assert_allclose(signature_scores(expression, SETS)[1][:, 0], data.obs["score"], atol=1e-4)


def test_a_signature_that_follows_biological_age_is_told_from_one_that_does_not():
    gaps, expression = tissue(3, 0.02)
    slopes = signature_effects(gaps, expression, SETS).filter(gene_set="S00")
    assert slopes["effect_log"].to_list() == pytest.approx([0.02] * 3, abs=0.002)
    (row,) = biological_against_calendar(gaps, expression, SETS).rows(named=True)
    assert row["low_ratio"] < 1 < row["high_ratio"]
    assert row["p"] < 1e-4

    nulls = [tissue(seed, 0, n=80) for seed in range(10, 70)]
    assert_calibrated([biological_against_calendar(*null, SETS[:150])["p"].item() for null in nulls])
    assert_calibrated(
        pl.concat(signature_effects(*null, SETS) for null in nulls[:15]).filter(target="gap_adj")["p"]
    )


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
