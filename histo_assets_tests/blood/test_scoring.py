import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open

from histo_assets.blood.fitting import fit_blood
from histo_assets.blood.model import load_model, load_models, write_model
from histo_assets.blood.regression import regress
from histo_assets.blood.scoring import score_counts
from histo_assets.blood.settings import FitSettings
from histo_assets.errors import HistoError
from histo_assets.store import formats
from histo_assets.tables.counts import Counts
from histo_assets_tests.blood.builders import donors

COUNTS, EXPRESSION, ROWS = donors()
AGE = ROWS["age"].to_numpy()


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "lung.blood"
    write_model(fit_blood(EXPRESSION, ROWS, FitSettings(permutations=20)).model, path)
    return path


@pytest.fixture(scope="module")
def score(model_file):
    models = load_models(model_file.parent)
    return lambda counts=COUNTS, age=AGE: score_counts(counts, models, age, 0.8)


def with_genes(genes):
    names, ids = ([own[at] for at in genes] for own in (COUNTS.genes, COUNTS.ensembl_ids))
    return Counts(COUNTS.samples, names, ids, COUNTS.values[:, genes])


def test_a_stored_model_scores_counts_as_training_would(score):
    trained = regress(EXPRESSION.values, AGE, ROWS.select("tissue_gap").to_numpy(), FitSettings())
    np.testing.assert_allclose(score()["blood_gap"], trained.predict(EXPRESSION.values, AGE)[:, 0], atol=5e-3)


@given(sample=st.integers(0, 89), depth=st.integers(1, 50), genes=st.permutations(range(150)))
def test_a_score_ignores_other_samples_depth_and_gene_order(score, sample, depth, genes):
    shuffled = with_genes(genes)
    alone = replace(shuffled, samples=["x"], values=shuffled.values[[sample]] * depth)
    assert score(alone, AGE[[sample]])["blood_gap"][0] == pytest.approx(
        score()["blood_gap"][sample], abs=1e-3
    )


def test_ids_win_over_renamed_symbols_and_either_is_enough(score):
    for counts in (
        replace(COUNTS, genes=[*COUNTS.genes[99::-1], *"x" * 50]),
        replace(COUNTS, ensembl_ids=[[]] * 150),
    ):
        assert score(counts)["blood_gap"].equals(score()["blood_gap"])


def test_absent_and_extra_genes_do_not_shift_the_rest(score):
    fewer = score(with_genes([*range(10), *range(30, 150)]))
    assert 0.8 < fewer["gene_coverage"][0] < 0.9
    assert abs((fewer["blood_gap"] - score()["blood_gap"]).mean()) < 0.1
    extra = np.column_stack([COUNTS.values, 9 * COUNTS.values.sum(axis=1)])
    more = score(Counts(COUNTS.samples, [*COUNTS.genes, "HBB"], [*COUNTS.ensembl_ids, []], extra))
    np.testing.assert_allclose(more["blood_gap"], score()["blood_gap"], atol=0.02)


def test_too_few_genes_are_refused(score):
    with pytest.raises(HistoError, match=r"Too few genes: the counts have 50 .* Absent: GENE50"):
        score(with_genes(range(50)))


def test_empty_samples_and_rounded_logs_get_no_score(score):
    values = COUNTS.values.copy()
    values[0], values[1] = 0, EXPRESSION.values[1].round()
    scores = score(replace(COUNTS, values=values))
    assert scores["status"][:3].to_list() == ["too_few_reads", "too_few_reads", "ok"]
    assert scores["blood_gap"].null_count() == 2


def test_an_unknown_age_shifts_the_gap_by_the_stated_rate(score, model_file):
    unknown = score(age=AGE * np.nan)
    assert not unknown["is_age_adjusted"].any()
    rate = load_model(model_file).card.metrics["gap_per_unknown_year"]
    np.testing.assert_allclose(
        unknown["blood_gap"] - score()["blood_gap"], rate * (AGE - AGE.mean()), atol=1e-3
    )


def test_the_file_has_nothing_for_each_donor(model_file):
    with safe_open(model_file, "numpy") as file:
        header = file.metadata()["histo_assets"]
        shapes = {file.get_tensor(name).shape for name in file.keys()}  # noqa: SIM118
    assert shapes == {(1,), (len(json.loads(header)["card"]["genes"]),)}
    assert "D00" not in header


def test_bad_model_files_are_refused(model_file, tmp_path, monkeypatch):
    with pytest.raises(HistoError, match=r"no \.blood files"):
        load_models(tmp_path)
    (tmp_path / "cut.blood").write_bytes(model_file.read_bytes()[:-9])
    with pytest.raises(HistoError, match="damaged"):
        load_models(tmp_path)
    monkeypatch.setitem(formats.VERSIONS, "blood_model", 0)
    with pytest.raises(HistoError, match="format 1"):
        load_model(model_file)
