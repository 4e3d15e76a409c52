"""Synthetic donors, and their phenotypes in dbGaP's layout."""

import gzip
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl

AGEING_OFFSET_SD = 3.0

_YES_NO = {"0": "No", "1": "Yes", "99": "Unknown"}
_VARIABLES: dict[str, tuple[str, dict[str, str]]] = {
    "SUBJID": ("Subject ID", {}),
    "COHORT": ("Cohort", {}),
    "SEX": ("Sex", {"1": "Male", "2": "Female"}),
    "AGE": ("Age", {}),
    "TRISCHD": ("Ischemic time (minutes)", {}),
    "MHHTN": ("Hypertension", _YES_NO),
    "MHT2D": ("Type 2 diabetes", _YES_NO),
    "MHRNLFLR": ("Renal failure", _YES_NO),
    "MHASTHMA": ("Asthma", _YES_NO),
    "MHSMKSTS": ("Smoking status", {}),
    "MHUK8096": ("Resided in the UK, 1980-1996", _YES_NO),
    "LBCMVTAB": ("CMV total antibody", {"0": "Negative", "1": "Positive", "98": "Not Performed"}),
    "RACE": ("Race", {"2": "Black or African American", "3": "White", "99": "Unknown"}),
    "BMI": ("Body mass index", {}),
    "TRCRTMP": ("Core body temperature", {}),
    "TRCRTMPU": ("Core body temperature, unit", {}),
    "DTHSEASON": ("Season of death", {}),
}


def make_donors(n_donors: int, rng: np.random.Generator) -> pl.DataFrame:
    """`ageing_offset` is how many years older than their age a donor's tissues are drawn."""
    return pl.DataFrame(
        {
            "donor_id": [f"DEMO-{number:03}" for number in range(1, n_donors + 1)],
            "age": rng.integers(21, 71, n_donors),
            "sex": rng.choice(["male", "female"], n_donors),
            "ageing_offset": rng.normal(0, AGEING_OFFSET_SD, n_donors).round(2),
        }
    )


def write_dbgap(donors: pl.DataFrame, folder: Path, rng: np.random.Generator) -> Path:
    """Write the phenotype file with its dictionary beside it, and return the former."""
    n = len(donors)
    table = pl.DataFrame(
        {
            "dbGaP_Subject_ID": np.arange(n) + 900_001,
            "SUBJID": donors["donor_id"],
            "COHORT": rng.choice(["Postmortem", "Organ Donor (OPO)"], n),
            "SEX": donors["sex"].replace_strict({"male": 1, "female": 2}),
            "AGE": donors["age"],
            "TRISCHD": rng.integers(30, 1200, n),
            **{name: rng.choice([0, 1, 99], n, p=[0.6, 0.35, 0.05]) for name in ("MHHTN", "MHT2D")},
            **_further_factors(donors, rng),
        }
    )
    stem = "phs000000.v1.pht000000.v1"
    path = folder / f"{stem}.p1.c1.Synthetic_Subject_Phenotypes.GRU.txt.gz"
    header = (
        "# Study accession: phs000000.v1.p1\n# Synthetic data: no real person.\n\n##\tphv00000001.v1.p1.c1\n"
    )
    path.write_bytes(gzip.compress((header + table.write_csv(separator="\t")).encode(), mtime=0))

    dictionary = ElementTree.Element("data_table", id="pht000000.v1")
    for name, (description, codes) in _VARIABLES.items():
        variable = ElementTree.SubElement(dictionary, "variable")
        ElementTree.SubElement(variable, "name").text = name
        ElementTree.SubElement(variable, "description").text = description
        for code, label in codes.items():
            ElementTree.SubElement(variable, "value", code=code).text = label
    ElementTree.ElementTree(dictionary).write(folder / f"{stem}.Synthetic_Subject_Phenotypes.data_dict.xml")
    return path


def _further_factors(donors: pl.DataFrame, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Renal failure goes with older-looking tissues. Nothing else does."""
    n = len(donors)
    celsius, unit = rng.normal(36.5, 0.8, n), rng.choice(["C", "F"], n)
    return {
        "MHRNLFLR": (donors["ageing_offset"].to_numpy() + rng.normal(0, 1, n) > 1.5).astype(int),
        "MHASTHMA": rng.choice([0, 1, 99], n, p=[0.75, 0.2, 0.05]),
        "MHSMKSTS": rng.choice(["Yes", "No"], n),
        "MHUK8096": rng.choice([0, 1], n, p=[0.9, 0.1]),
        "LBCMVTAB": rng.choice([0, 1, 98], n, p=[0.4, 0.5, 0.1]),
        "RACE": rng.choice([2, 3, 99], n, p=[0.25, 0.7, 0.05]),
        "BMI": rng.normal(27, 4, n).round(1),
        "TRCRTMP": np.where(unit == "F", celsius * 1.8 + 32, celsius).round(1),
        "TRCRTMPU": unit,
        "DTHSEASON": rng.choice(["Spring", "Summer", "Fall", "Winter"], n),
    }
