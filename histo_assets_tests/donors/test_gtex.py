import polars as pl

from histo_assets.donors import gtex
from histo_assets.donors.dbgap import is_dbgap
from histo_assets.tables.metadata import read_metadata


def test_open_phenotypes_agree_with_the_portal(shared_data):
    path = shared_data / "gtex" / "GTEx_Analysis_v8_Annotations_SubjectPhenotypesDS.txt"
    phenotypes = gtex.read_open_phenotypes(path)
    portal = read_metadata(shared_data / "gtex" / "GTEx Portal.csv")
    assert not is_dbgap(path)
    assert phenotypes.schema == gtex.OPEN_PHENOTYPES_SCHEMA
    assert (phenotypes.height, phenotypes["hardy_scale"].null_count()) == (980, 19)
    disagreeing = phenotypes.drop_nulls().join(portal, on=phenotypes.columns, how="anti")
    assert disagreeing.join(portal, on="donor_id", how="semi").is_empty()
    assert "K-562" in phenotypes["donor_id"]
    assert set(gtex.RARE_TISSUES) < set(portal["tissue"])
    assert gtex.is_gtex(portal)


def test_other_studies_are_not_gtex():
    assert not gtex.is_gtex(pl.DataFrame({"slide_id": ["GTEX-1117F-0126", "a", "b"]}))
