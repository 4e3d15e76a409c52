"""Store a small synthetic study, for later versions to open: python -m histo_assets_tests.stored.make

Run it once for each release. Never remake or remove the archive of a release that has gone out.
"""

import json
import shutil
import tarfile
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import polars as pl

import histo_assets as ha
from histo_assets.blood.cohorts import score_file
from histo_assets.blood.model import load_models
from histo_assets.demo.painting import MPP
from histo_assets.demo.study import add_settings
from histo_assets.engine import warehouse
from histo_assets.engine.sql_models import sql_models
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets.store.digests import digest
from histo_assets.studies.creation import create_study
from histo_assets.studies.registry import open_workspace
from histo_assets_tests.stored.commands import COMMANDS
from histo_assets_tests.support import build_all, histo

ARCHIVES = Path(__file__).with_name("releases")
CLOCK, FEATURES = "results/clocks/lung.clock", "artifacts/slide_features/resnet18.h5ad"
QUERY = "SELECT slide_id, sex, age, gap_adj FROM slide_ages ORDER BY slide_id"
# The brackets choose the asset and not its group: the report is large, and each release writes it anew.
SELECTION = "age_gaps,slide_qc,marts,blood,[r]esults,warehouse"
AGES = np.linspace(22, 69, 20).round()


def write_slides(folder):
    """One lung slide for each donor, whose nuclei thin out with age. Plain, so that the files are tiny."""
    folder.mkdir(parents=True, exist_ok=True)
    donors = [f"D{number:02}" for number in range(len(AGES))]
    for donor, age in zip(donors, AGES, strict=True):
        picture = np.full((336, 336, 3), (214, 140, 186), np.uint8)
        for cell in range(int(75 - age)):
            cv2.circle(picture, (24 + 32 * (cell % 9), 24 + 32 * (cell // 9)), 6, (72, 42, 128), -1)
        write_picture_as_svs(folder / f"{donor}-lung.svs", picture, MPP, downsamples=())
    sexes = ["female", "male"] * (len(donors) // 2)
    table = pl.DataFrame({"donor_id": donors, "tissue": "Lung", "age": AGES, "sex": sexes})
    return table.with_columns(slide_id=pl.col("donor_id") + "-lung")


def write_blood(folder, donors):
    samples = [f"{donor}-blood" for donor in donors]
    counts = np.random.default_rng(0).poisson(500, (30, len(samples)))
    genes = pl.Series("gene", [f"GENE{number}" for number in range(len(counts))])
    pl.DataFrame(counts, schema=samples, orient="row").insert_column(0, genes).write_csv(
        folder / "counts.csv"
    )
    table = pl.DataFrame({"sample_id": samples, "donor_id": donors, "tissue": "Whole Blood"})
    table.write_csv(folder / "samples.csv")


def step_versions(study):
    """What a release raises, or rewrites, when it means a step to be redone."""
    queries = {model.name: digest(model.sql) for model in sql_models()}
    return {name: [step.version, queries.get(name)] for name, step in open_workspace(study).steps.items()}


def answers(study):
    """What the stored warehouse, clock and blood model say."""
    scores = ha.score(study / FEATURES, study / CLOCK)
    blood = score_file(study / "inputs/counts.csv", load_models(study / "results/blood/models"), 50.0, 0.8)
    tables = {
        "query": warehouse.query(study / warehouse.FILE_NAME, QUERY),
        "scores": scores.select("slide_id", "status", "predicted_age", "lower", "upper", "distance"),
        "blood": blood.select("sample_id", "status", "blood_gap"),
    }
    return {name: table.to_dict(as_series=False) for name, table in tables.items()}


def whole_slide_age(study):
    slide = min((study / "inputs" / "slides").iterdir())
    return ha.score(slide, study / CLOCK, precision="fp32")["predicted_age"][0]


def make_study(study):
    inputs = study / "inputs"
    metadata = write_slides(inputs / "slides")
    metadata.write_csv(inputs / "metadata.csv")
    write_blood(inputs, metadata["donor_id"])
    create_study(study, inputs / "metadata.csv", inputs / "slides", [], [], "resnet18")
    settings = {
        "inputs": {"counts": "inputs/counts.csv", "sample_attributes": "inputs/samples.csv"},
        "tiling": {"widths": [224]},
        "embedding": {"precision": "fp32", "max_tiles": 1},
        "blood": {"min_donors": len(AGES), "permutations": 20},
    }
    add_settings(study, settings)
    build_all(study, SELECTION)
    record = {"step_versions": step_versions(study), "answers": answers(study)}
    record["whole_slide_age"] = whole_slide_age(study)
    workspace = open_workspace(study)
    record["fresh"] = {name: list(workspace.stamps(name)) for name in workspace.steps}
    (study / "recorded.json").write_text(json.dumps(record))


def archive(study, path):
    """Without anything of the machine that made it."""
    shutil.rmtree(study / "artifacts" / ".digests")
    (study / ".metadata_survey.json").unlink(missing_ok=True)
    for stamp in study.rglob("*.stamp.json"):
        stamp.write_text(stamp.read_text().replace(f"{study}/", ""))
    pack(study, study, path)


def pack(study, folder, path):
    files = [file for file in folder.rglob("*") if file.is_file() and not file.name.endswith(".lock")]
    with tarfile.open(path, "w:xz", preset=9) as tar:
        # Like files side by side compress best.
        for file in sorted(files, key=lambda file: (file.suffix, file)):
            assert str(study).encode() not in file.read_bytes(), f"{file} holds its own path"
            entry = tarfile.TarInfo(file.relative_to(study).as_posix())
            entry.size = file.stat().st_size
            with file.open("rb") as content:
                tar.addfile(entry, content)


if __name__ == "__main__":
    ARCHIVES.mkdir(exist_ok=True)
    target = ARCHIVES / f"{version('histo-assets')}.tar.xz"
    with tempfile.TemporaryDirectory() as scratch:
        make_study(folder := Path(scratch).resolve() / "study")
        archive(folder, target)
        with chdir(folder):
            for command in COMMANDS:
                histo(*command.split())
        pack(folder, folder / "out", ARCHIVES.with_name("outputs") / target.name)
    print(f"Wrote {target}: {target.stat().st_size / 1000:.0f} kB")
