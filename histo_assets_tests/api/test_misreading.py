"""A table gives the clean table's result, or a message that names the cause."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import histo_assets as ha
from histo_assets.tables.metadata import read_metadata


@pytest.fixture
def fit(fit_into, tmp_path):
    """Saves the tables, fits them, and gives the age gaps and what was said."""

    def saved_and_fitted(features, metadata, encoding="utf-8"):
        if isinstance(features, anndata.AnnData):
            features.write_h5ad(path := tmp_path / "features.h5ad")
        else:
            features.to_csv(path := tmp_path / "features.csv")
        metadata.to_csv(tmp_path / "slides.csv", index=False, encoding=encoding)
        said = fit_into(path, tmp_path / "slides.csv", tmp_path / "out")
        return pd.read_csv(tmp_path / "out" / "age_gaps.csv", dtype={"slide_id": str, "donor_id": str}), said

    return saved_and_fitted


def assert_same(gaps, clean):
    columns = ["age", "predicted_age"]
    np.testing.assert_allclose(gaps[columns], clean[columns], atol=1e-3)


def test_ids_come_from_a_named_column_before_a_counting_index(cohort, fit):
    features, metadata = cohort
    numbers = [str(number) for number in range(1, 61)]
    metadata = metadata.assign(slide_id=numbers)
    clean, _ = fit(features.set_axis(pd.Index(numbers, name="slide_id")), metadata)
    data = anndata.AnnData(features.to_numpy(), var=features.T[[]])
    with pytest.raises(ha.HistoError, match="its index counts rows"):
        fit(data, metadata)
    data.obs["Slide ID"] = numbers
    assert_same(fit(data, metadata)[0], clean)
    assert_same(fit(features.reset_index(drop=True).assign(slide=numbers), metadata)[0], clean)


@pytest.mark.parametrize("name", ["SD", "Total", "mean"])
def test_a_last_slide_named_like_a_footer_is_a_slide(cohort, fit, name):
    features, metadata = cohort
    gaps, _ = fit(features.rename({"S59": name}), metadata.replace({"S59": name}))
    assert len(gaps) == 60
    assert name in set(gaps["slide_id"])


def test_a_true_footer_is_skipped_and_named(cohort, fit):
    features, metadata = cohort
    footer = pd.DataFrame({"slide_id": ["Mean"], "age": [metadata["age"].mean()]})
    gaps, said = fit(pd.concat([features, features.std().to_frame("SD").T]), pd.concat([metadata, footer]))
    assert_same(gaps, fit(features, metadata)[0])
    assert said.count("rows of totals or footnotes: 62") == 2


@pytest.mark.parametrize("noise_sd", [0, 0.1])
def test_copies_under_other_donors_share_a_fold(cohort, fit, noise_sd):
    features, metadata = cohort
    noise = np.random.default_rng(1).normal(0, noise_sd * features.std(), features.shape)
    copies = metadata.assign(slide_id=metadata["slide_id"] + "b", donor_id="Q" + metadata["donor_id"])
    clean, _ = fit(features, metadata)
    gaps, said = fit(
        pd.concat([features, (features + noise).add_suffix("b", axis=0)]), pd.concat([metadata, copies])
    )
    assert gaps.groupby(gaps["slide_id"].str[:3])["fold"].nunique().max() == 1
    assert gaps["gap"].abs().mean() > 0.9 * clean["gap"].abs().mean()
    assert "near-equal slides under different donors: 120" in said


@pytest.mark.parametrize(
    ("usual", "other"), [("GTEX-{}F", "GTEX_{}F"), ("{}", "{:04}"), ("Case {}", "case{}"), ("{}", "{}.0")]
)
def test_donor_ids_that_differ_in_spelling_are_one_donor(cohort, fit, usual, other):
    features, metadata = cohort
    donors = [spelling.format(number) for number in range(30) for spelling in (usual, other)]
    metadata = metadata.assign(donor_id=donors, age=metadata["age"][::2].repeat(2).to_numpy())
    gaps, said = fit(features, metadata)
    assert gaps["donor_id"].nunique() == 30
    assert gaps.groupby("donor_id")["fold"].nunique().max() == 1
    assert "differ only in spelling" in said


@pytest.mark.parametrize(
    "disguise", [lambda age: age, lambda age: 365 * age, lambda age: 2020 - age, np.log, np.square]
)
def test_a_column_that_is_nearly_the_age_is_refused_by_name(cohort, fit, disguise):
    features, metadata = cohort
    nearly = metadata["age"].to_numpy() + np.random.default_rng(1).normal(0, 1, 60)
    with pytest.raises(ha.HistoError, match="'y' is the age itself, or nearly"):
        fit(features.assign(y=disguise(nearly)), metadata)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(age=12 * table["age"], age_unit="months"),
        lambda table: table.assign(age=table["age"], Age_Units="Years"),
        lambda table: table.assign(age=table["age"] * ([1, 12] * 30), age_unit=["y", "Months"] * 30),
        lambda table: table.assign(age=365.25 * table["age"]).rename(columns={"age": "Age (days)"}),
        lambda table: table.assign(age=(12 * table["age"]).astype(str) + " mo"),
    ],
)
def test_a_stated_unit_is_used(cohort, fit, change):
    features, metadata = cohort
    assert_same(fit(features, change(metadata))[0], fit(features, metadata)[0])


def _with_tissues(table, **columns):
    return table.drop(columns="tissue").assign(**columns)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.drop(columns="age").assign(age_group=m["age"] // 10 - 1), "'age_group'.*codes"),
        (lambda m: m.assign(age=m["age"] // 10), "'age'.*codes"),
        (lambda m: m.assign(age_unit="lustra"), "not a unit of age"),
        (lambda m: m.assign(age_kind="guessed"), "not a kind of age"),
        (
            lambda m: m.drop(columns="age").assign(patient_age=m["age"], age_at_death=m["age"] + 4),
            "two columns",
        ),
        (
            lambda m: _with_tissues(m, **{"Tissue Type": ["Tumour", "Normal"] * 30, "Organ": "Lung"}),
            "'Tissue Type' and 'Organ'",
        ),
        (lambda m: m.assign(tissue=["Tumour", "Normal"] * 30, organ="Lung"), "'tissue' and 'organ'"),
        (lambda m: m.drop(columns="donor_id").assign(patient=m["donor_id"], subject="one"), "two columns"),
    ],
)
def test_codes_and_rival_columns_are_refused(cohort, fit, change, message):
    with pytest.raises(ha.HistoError, match=message):
        fit(cohort[0], change(cohort[1]))


def test_a_stated_kind_of_age_is_used(cohort, fit):
    features, metadata = cohort
    gaps, _ = fit(
        features, metadata.assign(age=metadata["age"] // 10 * 10 + 4.5, age_kind="bracket_midpoint")
    )
    assert set(gaps["age_kind"]) == {"bracket_midpoint"}


@pytest.mark.parametrize(
    ("tissue", "encoding"),
    [
        ("Hypophyse ant\u00e9rieure", "mac_roman"),
        ("P\u0142uco", "cp1250"),
        ("\u017dlu\u010dn\u00edk", "cp1250"),
    ],
)
def test_an_encoding_that_would_garble_names_is_refused(cohort, fit, tissue, encoding):
    with pytest.raises(ha.HistoError, match="Save it as CSV UTF-8"):
        fit(cohort[0], cohort[1].assign(tissue=tissue), encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_what_excel_saves_keeps_its_names(cohort, fit, encoding):
    tissue = "Speiser\u00f6hre \u2013 Muskel"
    assert set(fit(cohort[0], cohort[1].assign(tissue=tissue), encoding)[0]["tissue"]) == {tissue}


@pytest.mark.parametrize("word", ["n.d.", "N.A.", "not available"])
def test_an_age_that_was_not_determined_is_missing_and_named(cohort, fit, word):
    features, metadata = cohort
    gaps, said = fit(features, metadata.assign(age=[word, *metadata["age"][1:]]))
    assert len(gaps) == 59
    assert "Rows without an age: 1 (S00)" in said


def test_a_very_long_cell_is_named(cohort, fit):
    features, metadata = cohort
    with pytest.raises(ha.HistoError, match="cell"):
        fit(features, metadata.assign(notes=["x" * 200_000, *["fine"] * 59]))


def test_columns_that_are_not_used_are_named(cohort, fit):
    features, metadata = cohort
    _, said = fit(features.assign(stain="HE"), metadata.assign(smoker="yes"))
    assert "can test: smoker" in said
    assert "named like metadata: stain" in said


@given(
    st.lists(st.integers(11, 110), min_size=1, max_size=12),
    st.sampled_from([("years", 1), ("months", 12), ("weeks", 365.25 / 7), ("days", 365.25)]),
    st.sampled_from(["header", "column", "cell", "row"]),
)
def test_a_unit_counts_wherever_it_is_stated(tmp_path_factory, years, unit, place):
    (word, per_year), path = unit, tmp_path_factory.mktemp("units") / "slides.csv"
    header = {"header": f"age_{word}", "column": "age,age_unit"}.get(place, "age")
    ending = {"column": f",{word}", "cell": f" {word}"}.get(place, "")
    rows = [f"S{number},{age * per_year}{ending}" for number, age in enumerate(years)]
    path.write_text("\n".join([f"slide_id,{header}", *[f",{word}"] * (place == "row"), *rows]))
    assert read_metadata(path, ["age"])["age"].to_list() == pytest.approx(years)
