"""A reader's folder: tiny files under every name that the manual uses, and a study of them."""

import shutil

import numpy as np
import polars as pl

import histo_assets as ha
from histo_assets.blood.archs4_labels import DEFAULT_LABELS
from histo_assets.demo.blood_cohorts import Blood, write_cohorts
from histo_assets.demo.donors import write_dbgap
from histo_assets.demo.study import add_settings
from histo_assets.studies.creation import create_study
from histo_assets_tests.stored.make import write_slides
from histo_assets_tests.tables.tile_folders import write_tiles

SMALL = {"tiling": {"widths": [224]}, "embedding": {"encoders": ["resnet18"]}}


def write_inputs(folder):
    rng = np.random.default_rng(0)
    table = write_slides(folder / "slides")
    table = table.with_columns(
        cohort=rng.choice(["Postmortem", "Surgical"], len(table)),
        ischemic_minutes=rng.integers(30, 900, len(table)),
        pathology_categories=rng.choice(["fibrosis", "no_abnormalities"], len(table)),
    )
    table.write_csv(folder / "slides.csv")
    table.write_excel(folder / "slides.xlsx")
    for name in ("data/slides", "gtex/slides"):
        shutil.copytree(folder / "slides", folder / name)
    for name in ("new-slides", "incoming"):
        (folder / name).mkdir()
        shutil.copy(min((folder / "slides").iterdir()), folder / name / "new.svs")
    ha.embed(folder / "slides", encoder="resnet18", widths=[224]).write_h5ad(folder / "features.h5ad")
    _write_question(folder, rng)
    _write_gtex(folder, table, rng)
    _write_blood(folder, table, rng)


def _write_question(folder, rng):
    """An untidy spreadsheet, and tile features in which smokers look six years older."""
    n, ids = 80, [f"L-{number:03}" for number in range(80)]
    age, smoking = rng.integers(30, 80, n), rng.choice(["Never", "never ", "Current"], n)
    values = np.outer(age + 6 * (smoking == "Current"), rng.normal(size=8)) + rng.normal(0, 5, (n, 8))
    for slide_id, mean in zip(ids, values, strict=True):
        write_tiles(folder / "features_uni_v1" / f"{slide_id}.h5", mean)
    columns = {
        "Slide": [f"{name}.svs" for name in ids],
        "Patient": ids,
        "Organ": "lung",
        "Age at biopsy": age,
    }
    columns |= {"Smoking": smoking, "BMI": [f"{bmi:.1f}".replace(".", ",") for bmi in rng.normal(27, 4, n)]}
    columns |= {"Months": rng.integers(1, 90, n), "Status": rng.choice(["dead", "Alive"], n), "Notes": ids}
    (folder / "patients.csv").write_text("Lung biopsies\n\n" + pl.DataFrame(columns).write_csv(separator=";"))


def _write_gtex(folder, table, rng):
    decade = pl.col("age").cast(pl.Int64) // 10
    columns = {"Tissue Sample ID": "slide_id", "Tissue": "tissue", "Subject ID": "donor_id", "Sex": "sex"}
    portal = table.select(**columns, **{"Age Bracket": pl.format("{}0-{}9", decade, decade)})
    portal.write_csv(folder / "gtex" / "GTEx Portal.csv")
    (dbgap := folder / "dbgap").mkdir()
    donors = table.with_columns(pl.col("age").cast(pl.Int64), ageing_offset=0.0)
    write_dbgap(donors, dbgap, rng).rename(dbgap / "GTEx_Subject_Phenotypes.GRU.txt.gz")


def _write_blood(folder, table, rng):
    genes, blood = [f"GENE{number}" for number in range(150)], Blood.random(150, rng)
    samples = table.select("donor_id", sample_id=pl.col("donor_id") + "-blood", tissue=pl.lit("Whole Blood"))
    counts = blood.counts(rng.normal(0, 4, (len(table), 2)), table["age"].to_numpy(), rng)
    by_gene = pl.DataFrame(counts.T, schema=samples["sample_id"].to_list(), orient="row")
    by_gene.insert_column(0, pl.Series("gene", genes)).write_csv(folder / "counts.csv")
    samples.write_csv(folder / "samples.csv")
    diseases = pl.Series(["healthy", "asthma"] * (len(table) // 2))
    samples.select("sample_id", disease=diseases).write_csv(folder / "cases.csv")
    write_cohorts(folder / "human_gene_v2.2.h5", blood, genes, [f"ENSG{n:011}" for n in range(150)], rng)
    shutil.copy(DEFAULT_LABELS, folder / "labels.toml")


def write_study(study, inputs):
    create_study(study, inputs / "slides.xlsx", inputs / "slides")
    add_settings(study, SMALL)
    files = {"counts": str(inputs / "counts.csv"), "sample_attributes": str(inputs / "samples.csv")}
    blood = {"min_donors": 20, "permutations": 20, "archs4": str(inputs / "human_gene_v2.2.h5")}
    add_settings(study, {"inputs": files, "blood": blood, "analysis": {"min_slides": 10, "min_cases": 2}})
