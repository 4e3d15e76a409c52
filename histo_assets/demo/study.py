"""Write the seeded synthetic study."""

import filecmp
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomlkit
from tqdm import tqdm

from histo_assets.demo import analyses, blood, external, models
from histo_assets.demo.donors import write_dbgap
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.demo.plan import DemoPlan, plan_demo
from histo_assets.environment import usable_cores
from histo_assets.errors import HistoError
from histo_assets.report.composing import SYNTHETIC_MARKER
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets.store.atomic import write_text
from histo_assets.store.outputs import OutputSet, record_in
from histo_assets.studies.creation import create_study
from histo_assets.study import STUDY_FILE

_ENCODER = "resnet18"
_SIDE_PX = 1200
_FULL_MARKER = ".full"
_SYNTHETIC_WORDS = "All of this is synthetic. truth.csv holds what was planted.\n"


def make_demo(folder: Path, *, full: bool = False) -> None:
    """An existing demo keeps any changes made to it."""
    plan = plan_demo(folder)
    marker = plan.inputs / SYNTHETIC_MARKER
    is_demo = marker.is_file() and marker.read_bytes() == _SYNTHETIC_WORDS.encode()
    if not is_demo and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise HistoError(f"{folder} is not empty and is not a demo. Name a new folder.")
    if not (folder / STUDY_FILE).exists():
        write_slide_study(plan)
    if full and not (plan.inputs / _FULL_MARKER).exists():
        with _drafted_inputs(plan, extends=["metadata.csv"]) as draft:
            settings = [part.extend(draft) for part in (external, models, analyses, blood)]
        for part in settings:
            add_settings(folder, part)
        (plan.inputs / _FULL_MARKER).touch()


@contextmanager
def _drafted_inputs(plan: DemoPlan, extends: Sequence[str] = ()) -> Iterator[DemoPlan]:
    """A plan to write aside. Its files then replace only their equals, and those that it `extends`."""
    with TemporaryDirectory(prefix=".draft-", dir=plan.inputs) as scratch:
        (draft := replace(plan, folder=Path(scratch))).inputs.mkdir()
        for name in extends:
            shutil.copyfile(plan.inputs / name, draft.inputs / name)
        yield draft
        files = {
            str(path.relative_to(draft.inputs)): path for path in draft.inputs.rglob("*") if path.is_file()
        }
        equal, _, _ = filecmp.cmpfiles(plan.inputs, draft.inputs, files, shallow=False)
        outputs = OutputSet(plan.inputs, record_in(draft.folder, "demo"), lambda: [*equal, *extends])
        outputs.replace(files)


def write_slide_study(plan: DemoPlan) -> None:
    write_text(plan.inputs / SYNTHETIC_MARKER, _SYNTHETIC_WORDS)
    with _drafted_inputs(plan) as draft:
        phenotypes = plan.inputs / _write_inputs(draft).name
    create_study(
        plan.folder, plan.inputs / "metadata.csv", plan.inputs / "slides", [], [phenotypes], _ENCODER
    )


def _write_inputs(plan: DemoPlan) -> Path:
    """Returns the phenotype file."""
    inputs, slides = plan.inputs, plan.slides
    (inputs / "slides").mkdir()

    def write_slide(row: dict, rng: np.random.Generator) -> None:
        picture = paint_slide(TISSUES[row["tissue"]], row["apparent_age"], _SIDE_PX, rng)
        write_picture_as_svs(inputs / "slides" / f"{row['slide_id']}.svs", picture, MPP, downsamples=(4,))

    with ThreadPoolExecutor(usable_cores()) as pool:
        written = pool.map(write_slide, slides.rows(named=True), plan.rng("slides").spawn(len(slides)))
        list(tqdm(written, desc="drawing slides", total=len(slides), unit="slide", disable=None))
    slides.select("slide_id", "donor_id", "tissue", "age", "sex").write_csv(inputs / "metadata.csv")
    slides.write_csv(inputs / "truth.csv")
    return write_dbgap(plan.donors, inputs, plan.rng("phenotypes"))


def add_settings(folder: Path, settings: dict) -> None:
    """Merge nested settings into study.toml, keeping its comments."""

    def merge(table: dict, values: dict) -> None:
        for key, value in values.items():
            if isinstance(value, dict) and key in table:
                merge(table[key], value)
            else:
                table[key] = value

    document = tomlkit.parse((folder / STUDY_FILE).read_text(encoding="utf-8"))
    merge(document, settings)
    write_text(folder / STUDY_FILE, tomlkit.dumps(document))
