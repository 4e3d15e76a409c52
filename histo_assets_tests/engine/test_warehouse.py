import gzip

import polars as pl
import pytest

from histo_assets.engine import warehouse
from histo_assets.engine.status import failures, notes
from histo_assets.errors import HistoError
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.support import build_all, feature_study

METADATA = """Tissue Sample ID,Tissue,Subject ID,Sex,Age Bracket
GTEX-A-0126,Skin - Leg,GTEX-A,female,60-69
GTEX-A-0226,Lung,GTEX-A,female,60-69
GTEX-B-0126,Lung,GTEX-B,male,20-29
GTEX-C-0126,Lung,GTEX-C,male,
GTEX-D-0126,Lung,GTEX-D,male,
"""
OPEN = "SUBJID\tSEX\tAGE\tDTHHRDY\nGTEX-A\t2\t60-69\t4\nGTEX-C\t1\t40-49\t0\nK-562\t2\t50-59\t\n"
DBGAP = """# Study accession: phs000424.v9.p2
#

##\tphv1\tphv2
dbGaP_Subject_ID\tSUBJID\tCOHORT\tSEX\tAGE\tTRISCH\tMHHTN\tTRCRTMP
1\tGTEX-A\tPostmortem\t2\t{age}\t2 hour(s), 5 minute(s)\t99\t99
2\tGTEX-B\tSurgical\t1\t\t0 hour(s), -20 minute(s)\t1\t98
3\tK-562\t\t2\t53\t\t\t
"""
DICTIONARY = """<data_table>
<variable><name>MHHTN</name><description>Hypertension</description>
<value code="0">No</value><value code="1">Yes</value><value code="99">Unknown</value></variable>
<variable><name>TRCRTMP</name><description>Core temperature</description></variable>
</data_table>"""


def gtex_like_study(folder, age="61"):
    (folder / "slides.csv").write_text(METADATA)
    (folder / "open.txt").write_text(OPEN)
    (folder / "phenotypes.txt.gz").write_bytes(gzip.compress(DBGAP.format(age=age).encode()))
    (folder / "dictionary.xml").write_text(DICTIONARY)
    phenotypes = [folder / name for name in ("open.txt", "phenotypes.txt.gz", "dictionary.xml")]
    create_study(study := folder / "study [1]", folder / "slides.csv", phenotypes=phenotypes)
    return study


def rows(study, sql):
    return warehouse.query(study / warehouse.FILE_NAME, sql).rows()


def test_each_donor_takes_the_best_age_there_is(tmp_path):
    build_all(study := gtex_like_study(tmp_path))
    assert rows(study, "SELECT donor_id, age, age_kind, cohort, ischemic_minutes FROM donors ORDER BY 1") == [
        ("GTEX-A", 61, "exact", "Postmortem", 125),
        ("GTEX-B", 24.5, "bracket_midpoint", "Surgical", -20),
        ("GTEX-C", 44.5, "bracket_midpoint", None, None),
        ("GTEX-D", None, None, None, None),
    ]
    assert rows(study, "SELECT count(*), count(DISTINCT organ) FROM cohort") == [(4, 2)]
    assert any("without an age" in line and "GTEX-D-0126" in line for line in notes(open_workspace(study)))
    assert study.stat().st_mode & 0o777 == 0o700


def test_a_missing_code_counts_only_in_its_own_variable(tmp_path):
    build_all(study := gtex_like_study(tmp_path))
    sql = "SELECT variable, number, label FROM donor_phenotypes WHERE variable IN ('MHHTN', 'TRCRTMP')"
    assert rows(study, f"{sql} ORDER BY donor_id, variable") == [
        ("MHHTN", None, None),
        ("TRCRTMP", 99, None),
        ("MHHTN", 1, "Yes"),
        ("TRCRTMP", 98, None),
    ]


def test_a_failed_check_stops_what_follows_without_quoting_the_value(tmp_path):
    build_all(study := gtex_like_study(tmp_path, age="617"), check=False)
    (failure,) = failures(open_workspace(study))
    assert failure.asset == "stg_dbgap_donors"
    assert "age is from 0 to 125" in failure.reason
    assert "617" not in failure.reason
    assert ("cohort",) not in rows(study, "SHOW TABLES")


def test_the_warehouse_is_read_only_and_a_reader_never_blocks_a_rebuild(tmp_path):
    plan = feature_study(study := tmp_path / "study")
    build_all(study)
    with pytest.raises(HistoError, match="read-only"):
        rows(study, "DROP TABLE slides")
    with warehouse.duckdb.connect(study / warehouse.FILE_NAME, read_only=True) as reader:
        pl.read_csv(plan.inputs / "metadata.csv")[1:].write_csv(plan.inputs / "metadata.csv")
        assert ("warehouse", "") in build_all(study)
        assert reader.sql("SELECT count(*) FROM slides").fetchall() == [(240,)]
    assert rows(study, "SELECT count(*) FROM slides") == [(239,)]
