import shutil

import numpy as np
import polars as pl
import pytest

from histo_assets.demo.study import add_settings
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import study_steps
from histo_assets.study import load_study
from histo_assets_tests.report.odd_names import CATEGORY, COHORT, FORMULA, QUOTED, SCRIPT
from histo_assets_tests.support import build_all


def write_study(folder):
    """Sixty donors of whom only three are women, with odd names, and a marker on all that is private."""
    rng, rows = np.random.default_rng(0), []
    ages = np.append(rng.integers(30, 70, 59), 88.37)
    for at, age in enumerate(ages):
        findings = [CATEGORY] * (at % 3 == 0) + ["plantedrare"] * (at < 4)
        for number, tissue in enumerate([SCRIPT, FORMULA, QUOTED] + ["PlantedTiny"] * (at < 3)):
            donor = f"=PLANTED{at}<script>'\"$x$"
            rows.append((f"{donor}-{number}", donor, tissue, age, "f" if at < 3 else "m", ",".join(findings)))
    columns = ["slide_id", "donor_id", "tissue", "age", "sex", "pathology_categories"]
    slides = pl.DataFrame(rows, columns, orient="row")
    older = slides["age"].to_numpy() + 8 * slides["pathology_categories"].str.contains("<").to_numpy()
    values = np.outer(older, rng.normal(size=6)) + rng.normal(0, 4, (len(slides), 6))
    (inputs := folder / "planted_inputs").mkdir(parents=True)
    (inputs / "arrivals").mkdir()
    slides.write_csv(inputs / "metadata.csv")
    pl.DataFrame(values).with_columns(slides["slide_id"]).write_parquet(inputs / "features.parquet")
    create_study(folder, inputs / "metadata.csv", None, [inputs / "features.parquet"], [])
    settings = {
        "clock": {"permutations": 30},
        "analysis": {"min_slides": 50, "min_cases": 2, "outlier_sd": 1.5},
        "exclude": {"slides": {slides["slide_id"][-1]: "=planted reason"}},
        "cohorts": {COHORT: {"slides": "planted_inputs/arrivals", "clocks": [FORMULA]}},
    }
    add_settings(folder, settings)


@pytest.fixture(scope="session")
def odd_study(made_once):
    """Built once for all workers. Read only: `study` may be changed."""

    def make(folder):
        write_study(folder)
        build_all(folder)

    return made_once("planted_study", make)


@pytest.fixture
def study(odd_study, tmp_path):
    return shutil.copytree(odd_study, tmp_path / odd_study.name)


INPUTS = ("dbgap_phenotypes", "telomeres", "methylation", "counts", "sample_attributes")
EVERYTHING = {
    "inputs": dict.fromkeys(INPUTS, "unread"),
    "cohorts": {"other": {"slides": "unread", "clocks": ["Lung"]}},
    "validation": {"transfer": True, "organ_clocks": True, "regressors": "all", "tile_sampling": True},
    "models": {"fine_tune": {}, "graph": {}, "text": {}},
    "analysis": {
        "min_slides": 10,
        "curated_genes": "unread",
        "umap": True,
        "gene_sets": ["unread"],
        "pyaging_clocks": ["unread"],
    },
    "blood": {"archs4": "unread"},
    "variables": {"survival": ["unread", "unread"]},
}


@pytest.fixture(scope="session")
def with_everything(tmp_path_factory):
    """A study that declares every feature, and is never run."""
    write_study(source := tmp_path_factory.mktemp("source"))
    rows = pl.read_csv(metadata := load_study(source).inputs.metadata).with_columns(visit=1, bmi=25)
    pl.concat([rows, rows.with_columns(pl.col("slide_id") + "b", visit=2)]).write_csv(metadata)
    create_study(folder := tmp_path_factory.mktemp("everything"), metadata)
    add_settings(folder, EVERYTHING)
    return load_study(folder)


@pytest.fixture(scope="session")
def every_step(with_everything):
    return {step.name: step for step in study_steps(with_everything)}
