import polars as pl
import pytest

from histo_assets.errors import HistoError
from histo_assets.tables.metadata import METADATA_SCHEMA, read_metadata

HEADER = "slide_id,donor_id,tissue,age,sex,mpp\n"


def test_gtex_portal_export(shared_data):
    metadata = read_metadata(shared_data / "gtex" / "GTEx Portal.csv")
    assert metadata.schema == METADATA_SCHEMA
    assert (metadata.height, metadata["donor_id"].n_unique(), metadata["tissue"].n_unique()) == (
        25713,
        980,
        40,
    )
    assert metadata.row(0)[:6] == (
        *("GTEX-1117F-0126", "GTEX-1117F", "Skin - Sun Exposed (Lower leg)"),
        *(64.5, "bracket_midpoint", "female"),
    )
    assert metadata["pathology_categories"].drop_nulls().str.split(",").list.len().sum() == 11016


@pytest.mark.parametrize(
    ("cell", "age", "kind"),
    [
        *((cell, 61, "exact") for cell in ["61", "61.0", "61 years", "061Y", "61 yo"]),
        *((cell, 64.5, "bracket_midpoint") for cell in ["60-69", "60 \u2013 69", "60 to 69 yrs"]),
        *((cell, 90, "lower_bound") for cell in ["90+", ">89", "≥ 90", "90 or older", "90 years or older"]),
        *((cell, None, None) for cell in ["", "NA", "unknown"]),
        ("0", 0, "exact"),
    ],
)
def test_ages(write, cell, age, kind):
    assert read_metadata(write(f"{HEADER}a,d,Lung,{cell},,\n")).select("age", "age_kind").row(0) == (
        age,
        kind,
    )


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        *((cell, "impossible age") for cell in ["-47", "647", "69-47", "inf"]),
        *((cell, "Excel turns") for cell in ["Oct-19", "19-Oct", "10/19/2024", "43739"]),
        *((cell, "not an age") for cell in ["47 summers", "47?"]),
        ("47", "conflicting age"),
    ],
)
def test_bad_ages_name_the_row_and_never_the_age(write, cell, message):
    path = write(f"{HEADER}a,d,Lung,53,,\n\nb,D,Skin,{cell},,\n")
    with pytest.raises(HistoError, match=f"4, column 'age': .*{message}") as error:
        read_metadata(path)
    shown = str(error.value).replace(str(path), "")
    assert cell not in shown
    assert "53" not in shown


def test_a_table_without_a_header_is_not_echoed(write):
    path = write("a,d,Lung,53\nb,e,Lung,47\n")
    with pytest.raises(HistoError, match="no column for slide_id, donor_id, tissue, age") as error:
        read_metadata(path)
    assert "53" not in str(error.value).replace(str(path), "")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,d,Lung,1,,\nA.svs,e,Lung,2,,", "rows 2, 3.*duplicate slide id 'a'"),
        (",d,Lung,1,,", "row 2.*slide id is empty"),
        ("1.23457E+15,d,Lung,1,,", "scientific notation"),
        ("a,NA,Lung,1,,", "donor_id is missing"),
        ("a,d,Lung,1,0,", "not a known sex"),
        ("a,d,Lung,1,M,\nb,d,Lung,1,F,", "conflicting sex"),
        ("a,d,Lung,1,,20x", "not a number"),
        ("a,d,Lung,1,,0", "above zero"),
    ],
)
def test_faults(write, rows, message):
    with pytest.raises(HistoError, match=message):
        read_metadata(write(HEADER + rows))


def test_spellings_are_unified(write):
    rows = "a,D 1,skin-leg,5,M,0.5 µm\nb,d1,Skin - Leg,5,1,\n"
    rows += "c,d1,Skin - Leg,,male,\ne/f,2,Skin \u2013 Leg.,7,2,\n"
    metadata = read_metadata(write(HEADER + rows))
    assert metadata["slide_id"].to_list() == ["a", "b", "c", "e/f"]
    assert metadata["donor_id"].to_list() == ["d1", "d1", "d1", "2"]
    assert set(metadata["tissue"]) == {"Skin - Leg"}
    assert metadata["sex"].to_list() == ["male", "male", "male", "female"]
    assert metadata["mpp"].to_list() == [0.5, None, None, None]


def test_only_the_required_columns_are_needed(write):
    metadata = read_metadata(write("File path,age\nC:\\scans\\a.svs,5\nb.ndpi,6\n"), required=["slide_id"])
    assert metadata.schema == METADATA_SCHEMA
    assert metadata.select("slide_id", "path").rows() == [("a", "C:\\scans\\a.svs"), ("b", "b.ndpi")]
    assert read_metadata(write("Slides\nslide_id\nab\n"), [])["slide_id"].to_list() == ["ab"]


def test_typed_parquet_columns(tmp_path):
    columns = {
        "slide_id": [1, 2],
        "donor_id": [7.0, 8.0],
        "tissue": "Lung",
        "age": [5, float("nan")],
        "sex": [1, 2],
    }
    frame = pl.DataFrame(columns, strict=False).cast({"tissue": pl.Categorical}).with_columns(mpp=None)
    frame.write_parquet(tmp_path / "a.parquet")
    rows = read_metadata(tmp_path / "a.parquet").select(*columns).rows()
    assert rows == [("1", "7", "Lung", 5, "male"), ("2", "8", "Lung", None, "female")]
