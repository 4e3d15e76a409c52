import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histo_assets.errors import HistoError
from histo_assets.figures.small_cells import MIN_DONORS, age_bands, age_group_means
from histo_assets.report.page import files_folder
from histo_assets.report.sharing import shared_rows
from histo_assets.report.steps import make_report
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.report.odd_names import CATEGORY
from histo_assets_tests.report.reading import everything, table, words
from histo_assets_tests.support import histo

MARKERS = ("=PLANTED", "plantedrare", "PlantedTiny", "planted reason", "planted_study", "88.37")


@pytest.fixture
def entry_of(every_step):
    return lambda name: every_step[name].shown[0]


def test_a_shareable_report_has_no_marker_and_no_total_that_gives_one_away(odd_study, tmp_path):
    page = make_report(open_workspace(odd_study), tmp_path / "out.html")
    assert page.stat().st_mode & 0o077 == 0
    private = everything(page)
    assert [marker for marker in MARKERS if marker not in private] == []
    assert table(page, "pathology_effects")["n_cases"].min() == 4

    # Over the other report, whose files must go.
    histo("report", odd_study, "--shareable", "--out", page)
    shared = everything(page)
    assert not re.findall(r"planted.*|88\.37|88\.4\b|\[bitmap\]|\b(?:fe)?male\b", words(page), re.IGNORECASE)
    assert not re.findall(r"planted.*|\[bitmap\]|slide_id|donor_id", shared, re.IGNORECASE)
    assert str(odd_study.parent) not in shared
    # Of 183 slides, one is excluded and three are of a tiny tissue.
    assert "179 slides of 60 donors in 3 tissues" in words(page)
    assert table(page, "slide_statuses").select("status", "n_slides").rows() == [("ok", 179)]
    assert table(page, "cohort")["n_slides"].sum() == table(page, "accuracy")["n_slides"].sum() == 179
    assert table(page, "donor_ages")["n_donors"].sum() == 60
    assert table(page, "donor_ages")["n_donors"].min() >= MIN_DONORS
    assert table(page, "age_groups")["age"].max() < 75
    effects = table(page, "pathology_effects")
    assert set(effects["category"]) == {f"'{CATEGORY}"}
    assert set(effects["n"]) == {50, 60}


def test_out_never_costs_a_users_file_or_passes_for_the_other_report(study, tmp_path):
    workspace = open_workspace(study)
    with pytest.raises(HistoError, match="Give another --out"):
        make_report(workspace, study / "results" / "report.html", is_shareable=True)
    files_folder(tmp_path / "mine.html").mkdir()
    (thesis := files_folder(tmp_path / "mine.html") / "thesis.csv").write_text("mine")
    with pytest.raises(HistoError, match=r"thesis\.csv is not an earlier output"):
        make_report(workspace, tmp_path / "mine.html")
    assert thesis.read_text() == "mine"
    assert "must name a .html file" in histo("report", study, "--out", thesis, check=False).stderr


@given(st.lists(st.integers(0, 105), max_size=150))
def test_age_bands_hold_every_donor_and_none_is_small(ages):
    bands = age_bands(pl.Series(ages, dtype=pl.Float64))
    assert bands["n_donors"].sum() == (len(ages) if len(ages) >= MIN_DONORS else 0)
    for label, count in bands.rows():
        ends = [int(end) for end in re.findall(r"\d+", label)]
        low, high = (
            (0, ends[0] - 1) if "Under" in label else (*ends, 999) if "over" in label else ends or (0, 999)
        )
        assert count == sum(low <= age <= high for age in ages) >= MIN_DONORS


def test_age_groups_count_donors_and_not_slides():
    slides = pl.DataFrame({"donor_id": list(range(29)) * 3}).with_columns(
        tissue=pl.lit("Lung"), age=20.0 + pl.col("donor_id"), predicted_age=30.0 + pl.col("donor_id")
    )
    assert age_group_means(slides).select("age", "predicted_age").rows() == [(27, 37), (42, 51.5)]
    assert age_group_means(slides.filter(pl.col("donor_id") < 9)).is_empty()


def test_a_row_needs_enough_donors_with_the_finding_and_without_it(entry_of):
    slides = pl.DataFrame({"tissue": ["once"] * 40 + ["thrice"] * 120, "donor_id": list(range(40)) * 4})
    rows = [
        ("once", 9),
        ("once", 10),
        ("once", 30),
        ("once", 31),
        ("thrice", 27),
        ("thrice", 28),
        ("thrice", 30),
    ]
    effects = pl.DataFrame(rows, ["tissue", "n_cases"], orient="row").with_columns(
        category="n_cases",
        effect_years=1.0,
        q=0.5,
        n=40,
        age_kind=pl.lit("exact"),
        unlisted=pl.lit("private"),
    )
    shared = shared_rows(entry_of("pathology_effects"), effects, {"slides": slides}.get)
    assert shared.select("tissue", "category").rows() == [("once", 10), ("once", 30), ("thrice", 30)]
    assert "unlisted" not in shared.columns


def test_factors_are_shared_for_both_sexes_only_and_numbers_only_if_enough_donors_differ(odd_study, entry_of):
    rows = [("both", "flag", 17), ("male", "flag", 14), ("both", "rare", 5)]
    rows += [("both", "ten differ", None), ("both", "nine differ", None)]
    effects = pl.DataFrame(rows, ["sex", "label", "n_cases"], orient="row").with_columns(
        factor="label", tissue=pl.lit("Lung"), effect_years=1.0, p=0.1, q=0.5, n=83, age_kind=pl.lit("exact")
    )
    values = [
        (f"D{at}", name, at * (at <= n))
        for at in range(83)
        for name, n in (("ten differ", 10), ("nine differ", 9))
    ]
    gaps = open_workspace(odd_study).read_table("analysed_gaps").head(83)
    tables = {
        "donor_factors": pl.DataFrame(values, ["donor_id", "factor", "value"], orient="row"),
        "analysed_gaps": gaps.with_columns(tissue=pl.lit("Lung"), donor_id=pl.format("D{}", pl.row_index())),
    }
    entry = entry_of("factor_effects")
    shared = shared_rows(entry, entry.ranked(effects), tables.get)
    assert shared.select("label", "n_cases", "n").rows() == [("flag", 10, 80), ("ten differ", None, 80)]


def test_a_clock_that_a_cohort_names_by_its_path_is_shared_by_its_file_name(entry_of):
    entry = entry_of("cohorts/other/scores")
    rows = pl.DataFrame({"clock": ["/home/planted/lung.clock", "Head/Neck"]}).with_columns(
        n_donors=14, age_kind=pl.lit("exact"), **dict.fromkeys(entry.columns, 14)
    )
    shared = shared_rows(entry, rows, {}.get)
    assert shared["clock"].to_list() == ["lung.clock", "Head/Neck"]
    assert "n_far_from_training" not in shared.columns
