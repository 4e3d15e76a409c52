import pytest

from histo_assets.analyses.telomeres.read import read_telomeres
from histo_assets.errors import HistoError


def test_a_european_csv_with_an_unmeasured_sample_is_read(tmp_path):
    (path := tmp_path / "t.csv").write_text("Donor;Tissue;Telomere length\nA;Lung;1,25\nB;lung;NA\n")
    assert read_telomeres(path).drop("tissue").rows() == [("A", 1.25)]


@pytest.mark.parametrize(
    ("row", "message"),
    [("A,Lung,-999", "row 3.*not a length"), ("A,Lung,long", "not a length"), (",Lung,1", "empty")],
)
def test_bad_rows_are_named(tmp_path, row, message):
    (path := tmp_path / "t.csv").write_text(
        f"CollaboratorParticipantID,TissueSiteDetail,TQImean\nB,Lung,1\n{row}\n"
    )
    with pytest.raises(HistoError, match=message):
        read_telomeres(path)
