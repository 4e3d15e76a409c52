"""The phenotype file and the variable report here are synthetic."""

import gzip

import pytest

from histo_assets.donors import dbgap
from histo_assets.errors import HistoError

PHENOTYPES = (
    "# Study accession: phs000424.v9.p2\n# Table accession: pht002742.v9.p2.c1\n#\n\n"
    "##\tphv00169061.v9.p2.c1\tphv00169063.v9.p2.c1\n"
    "dbGaP_Subject_ID\tSUBJID\tAGE\tNOTE\tMHHTN\t\n\n"
    '1\tGTEX-A\t63\t"fell, 5 ft\t99\t\t\n'
    '2\tGTEX-B\t47\t\t1\n3\tGTEX-C\t\t6" cut\n'
)
REPORT = """<data_table>
<variable id="phv1.v9.p2" var_name="MHHTN" calculated_type="enum_integer">
<description>Hypertension</description>
<total><stats><enum code="1" count="2">Yes</enum><enum code="99" count="1">Unknown</enum>
<enum code="96">Not Reported</enum><enum code="98">Cancer of unknown origin</enum></stats></total></variable>
<variable id="phv1.v9.p2.c1" var_name="MHHTN">
<total><stats><enum code="1">Yes</enum></stats></total></variable>
<variable id="phv2.v9.p2" var_name="TEMP" calculated_type="decimal" units="F"/></data_table>"""


@pytest.mark.parametrize("save", [bytes, gzip.compress, lambda text: text.replace(b"\n", b"\r\n")])
def test_values(write, save):
    path = write(save(PHENOTYPES.encode()))
    assert dbgap.is_dbgap(path)
    assert dbgap.read_values(path).rows() == [
        ("GTEX-A", "AGE", "63"),
        ("GTEX-A", "NOTE", '"fell, 5 ft'),
        ("GTEX-A", "MHHTN", "99"),
        ("GTEX-B", "AGE", "47"),
        ("GTEX-B", "MHHTN", "1"),
        ("GTEX-C", "NOTE", '6" cut'),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PHENOTYPES + "4\tGTEX-A\t63\n", "rows 8 and 11"),
        (PHENOTYPES + "4\tGTEX-D\t63\t\t\t63\n", "row 11: more cells"),
        (PHENOTYPES + "4\t\t63\n", "row 11: SUBJID is empty"),
        ("1\tGTEX-A\t63\n", "no tab-separated header"),
        (gzip.compress(PHENOTYPES.encode(), mtime=0)[:-20], "incomplete gzip"),
    ],
)
def test_errors_show_no_cell(write, content, message):
    path = write(content)
    with pytest.raises(HistoError, match=message) as error:
        dbgap.read_values(path)
    assert not any(cell in str(error.value).replace(str(path), "") for cell in ["63", "GTEX-"])
    assert error.value.__context__ is None or error.value.__suppress_context__


def test_real_data_dict(shared_data):
    variables, codes = dbgap.read_dictionary(next((shared_data / "dbgap").glob("*data_dict.xml")))
    assert (variables.height, codes.height) == (6, 6)
    assert variables.select("variable", "type", "unit").row(-1) == ("HOSPTIME", "integer", "days")
    assert codes.filter("is_missing").rows() == [("REASON", "5", "Unknown", True)]


def test_var_report(write):
    variables, codes = dbgap.read_dictionary(write(REPORT))
    assert variables.rows() == [
        ("MHHTN", "Hypertension", "enum_integer", None),
        ("TEMP", None, "decimal", "F"),
    ]
    assert codes.select("code", "is_missing").rows() == [
        ("1", False),
        ("99", True),
        ("96", True),
        ("98", False),
    ]


@pytest.mark.parametrize("content", [REPORT[:100], "<html/>", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'])
def test_bad_dictionaries(write, content):
    with pytest.raises(HistoError, match="dbGaP"):
        dbgap.read_dictionary(write(content))


def test_find_dictionary(write):
    phenotypes = write(PHENOTYPES, "renamed.txt")
    write("", "phs000424.v9.pht002743.v9.GTEx_Sample_Attributes.data_dict.xml")
    assert dbgap.find_dictionary(phenotypes) is None
    report = write("", "phs000424.v9.pht002742.v9.p2.GTEx_Subject_Phenotypes.var_report.xml")
    write("", "phs000424.v8.pht002742.v8.GTEx_Subject_Phenotypes.data_dict.xml")
    assert dbgap.find_dictionary(phenotypes) == report
    dictionary = write("", "phs000424.v9.pht002742.v9.GTEx_Subject_Phenotypes.data_dict.xml")
    assert dbgap.find_dictionary(phenotypes) == dictionary
