import h5py
import numpy as np
import pytest

from histo_assets.blood import archs4
from histo_assets.blood.archs4_labels import DEFAULT_LABELS, read_labels
from histo_assets.blood.case_control import read_case_control
from histo_assets.demo.blood_cohorts import write_archs4
from histo_assets.errors import HistoError

HEALTHY = "tissue: whole blood,disease: healthy"
SAMPLE = {
    "geo_accession": "GSM1",
    "series_id": "GSE1",
    "characteristics_ch1": HEALTHY,
    "source_name_ch1": "Whole_Blood",
    "instrument_model": "NextSeq 500",
    "readsaligned": 10**7,
    "singlecellprobability": 0.001,
}


def describe(characteristics=HEALTHY, **fields):
    return read_labels().describe(SAMPLE | {"characteristics_ch1": characteristics} | fields)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("disease status: healthy,tissue: whole blood,anti-ro: control", ("whole blood", "healthy", None)),
        (
            "group: 2,Disease_State: Crohn\u2019s Disease,age (yrs): 41",
            ("whole blood", "Crohn's disease", 41),
        ),
        ("tissue: blood,note: a, b,cell type: PBMCs,diagnosis: SLE,age: 30 years", ("pbmc", "Lupus", 30)),
        ("tissue: Peripheral blood,condition: T1D,age: NA", ("blood", "Diabetes", None)),
    ],
)
def test_free_text_is_understood(text, expected):
    found = describe(text)
    assert (found["material"], found["disease"], found["age"], found["exclusion_reason"]) == (*expected, None)


@pytest.mark.parametrize(
    ("text", "fields", "reason"),
    [
        ("disease: non-diabetic", {}, "label not mapped"),
        ("disease: control", {}, "label not mapped"),
        ("disease: COVID-19", {}, "label not mapped"),
        ("sex: male", {}, "no disease label"),
        (f"{HEALTHY},cell type: CD4+ T cells", {}, "sorted cells"),
        (f"{HEALTHY},cell line: K562", {}, "cell line"),
        (f"{HEALTHY},treatment: LPS", {}, "treated"),
        (f"{HEALTHY},age: 30 months", {}, "too young"),
        (f"{HEALTHY},cohort: pediatric", {}, "paediatric"),
        (HEALTHY, {"series_id": "GSE1,GSE97263"}, "excluded series"),
        (HEALTHY, {"instrument_model": "Ion Torrent Proton"}, "instrument"),
        (HEALTHY, {"readsaligned": 10**8}, "too many reads"),
        (HEALTHY, {"singlecellprobability": 0.4}, "single cell"),
    ],
)
def test_each_exclusion_has_its_reason(text, fields, reason):
    assert describe(text, **fields)["exclusion_reason"] == reason


def test_other_tissues_are_not_blood():
    assert describe("tissue: blood vessel,disease: healthy") is None


def test_the_labels_say_who_made_them_and_can_be_edited(tmp_path):
    assert "model-labelled" in read_labels().origin
    path = tmp_path / "labels.toml"
    path.write_text(DEFAULT_LABELS.read_text() + "Sepsis = 'sep(sis|tic)'\n")
    assert (
        read_labels(path).describe(SAMPLE | {"characteristics_ch1": "group: Septic"})["disease"] == "Sepsis"
    )
    path.write_text(DEFAULT_LABELS.read_text() + "Sepsis = 'sep(sis'\n")
    with pytest.raises(HistoError, match=r"diseases\.Sepsis"):
        read_labels(path)


@pytest.mark.parametrize("chunks", [None, (3, 1), (2, 16)])
def test_only_chosen_samples_are_read(tmp_path, monkeypatch, chunks):
    monkeypatch.setattr(archs4, "_BATCH_SAMPLES", 8)
    monkeypatch.setattr(archs4, "_METADATA_ROWS", 7)
    path, counts = tmp_path / "a.h5", np.arange(150).reshape(50, 3)
    texts = [HEALTHY, "tissue: liver,disease: healthy"] * 24 + ["tissue: blood,disease: SLE"] * 2
    samples = {"characteristics_ch1": texts, "series_id": ["GSE2"] + ["GSE1"] * 49}
    write_archs4(path, counts, ["A", "B", "C"], [f"ENSG{at:011}" for at in range(3)], samples)
    with h5py.File(path, "a") as file:
        del file["data/expression"]
        file.create_dataset("data/expression", data=counts.T, chunks=chunks)
    manifest = archs4.select_samples(path, read_labels())
    assert manifest["exclusion_reason"].to_list() == [
        "too few in series",
        *[None] * 23,
        *["too few in disease"] * 2,
    ]
    batches = list(archs4.read_archs4_counts(path, manifest["sample_id"][1:24]))
    assert (np.vstack([batch.values for batch in batches]) == counts[2:48:2]).all()
    assert [name for batch in batches for name in batch.samples] == manifest["sample_id"][1:24].to_list()
    assert (batches[0].genes[1], batches[0].ensembl_ids[1]) == ("B", ["ENSG00000000001"])
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(HistoError, match="not a whole ARCHS4"):
        archs4.select_samples(path, read_labels())


def test_a_case_control_table(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "Sample,Diagnosis,Batch,Age\n01,Control,a,40\n02,COPD,a,\n03,copd,b,50-59\n"
    )
    assert read_case_control(path).select("sample_id", "disease", "series", "age").rows() == [
        ("01", "healthy", "a", 40),
        ("02", "COPD", "a", None),
        ("03", "COPD", "b", 54.5),
    ]
    for text, message in (("a,0\nb,1", "both cases and controls"), ("a,healthy\nb,", "row 3")):
        path.write_text(f"sample_id,disease\n{text}\n")
        with pytest.raises(HistoError, match=message):
            read_case_control(path)
