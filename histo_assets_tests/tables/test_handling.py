import polars as pl
import pytest

from histo_assets.donors.sample_handling import slide_handling
from histo_assets.errors import HistoError
from histo_assets.tables.column_names import checked_names, names_from_options
from histo_assets.tables.metadata import load_metadata, read_metadata


def test_batches_are_those_of_all_such_columns_together(write):
    path = write("slide_id,Centre,Scanner ID,Run\na,Wien,1,x\nb,wien ,2,x\nc,Graz,,y\nd,,,\n")
    assert read_metadata(path, ())["batch"].to_list() == ["Wien / 1", "Wien / 2", "Graz", None]
    named = load_metadata(path, (), checked_names({"batch": "run"}))
    assert named.rows["batch"][2] == "Graz / y"
    assert named.notes == ("Columns taken as batches: Centre, Scanner ID, Run",)


def test_autolysis_is_a_number_or_a_word(write):
    path = write("slide_id,Autolysis\na,None\nb,Severe\nc,1\nd,NA\n")
    assert read_metadata(path, ())["autolysis"].to_list() == [0, 3, 1, None]
    with pytest.raises(HistoError, match=r"row 2.*not a grade"):
        read_metadata(write("slide_id,SMATSSCR\na,bad\n"), ())


def test_columns_under_any_header_and_the_option_to_type(write):
    path = write("Our cohort\nScan,Mouse,Organ,Age at cull (weeks),age\na,m1,Lung,26,9\nb,m2,Lung,104,9\n")
    names = names_from_options(["slide_id=Scan", "donor_id = mouse", "age=Age at cull (weeks)"])
    rows = read_metadata(path, names=names)
    assert rows["donor_id"].to_list() == ["m1", "m2"]
    assert rows["age"].to_list() == pytest.approx([0.5, 2], abs=0.01)
    with pytest.raises(HistoError, match='--column "donor_id=HEADER"'):
        read_metadata(write("slide_id,tissue,age\na,Lung,50\n"))
    with pytest.raises(HistoError, match='--column "donor_id=subject"'):
        read_metadata(write("slide_id,subject,patient\na,1,1\nb,1,2\n"), ())
    for wrong, words in (("age", "NAME=HEADER"), ("colour=x", "columns.colour")):
        with pytest.raises(HistoError, match=words):
            names_from_options([wrong])


def test_a_slide_takes_its_handling_from_its_sample_else_its_tissue_else_its_donor(write):
    path = write(
        "SAMPID\tSMATSSCR\tSMCENTER\tSMTSD\tSMTSISCH\n"
        "GTEX-A-0226-SM-1\t2\tB1\tLung\t600\n"
        "GTEX-A-0426-SM-2\t0\tB1\tLiver\t800\n"
        "GTEX-A-0526-SM-3\t\tB1\tLung\t900\n"
    )
    ids = ["GTEX-A-0226", "GTEX-A-0425", "GTEX-A-0926", "GTEX-B-0226"]
    slides = pl.DataFrame({"slide_id": ids, "tissue": ["Lung", "Liver", "Skin", "Lung"]})
    found = slide_handling(path, slides.with_columns(donor_id=pl.col("slide_id").str.head(6)))
    assert found.drop("slide_id").rows() == [(600, 2, "B1"), (800, 0, "B1"), (800, None, "B1"), (None,) * 3]
