"""Write the seeded synthetic study."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tomlkit
from tqdm import tqdm

from histo_assets.demo import analyses, blood, external, models
from histo_assets.demo.donors import write_dbgap
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.demo.plan import DemoPlan, plan_demo
from histo_assets.environment import usable_cores
from histo_assets.errors import HistoError, import_extra
from histo_assets.slides.writing import write_picture_as_svs
from histo_assets.steps.creation import create_study
from histo_assets.steps.report.composing import SYNTHETIC_MARKER
from histo_assets.store.atomic import write_text
from histo_assets.study import STUDY_FILE

_ENCODER = "resnet18"
_SIDE_PX = 1200
_FULL_MARKER = ".full"


def make_demo(folder: Path, *, full: bool = False) -> None:
    """An existing demo keeps any changes made to it."""
    plan = plan_demo(folder)
    if not (plan.inputs / SYNTHETIC_MARKER).exists() and folder.exists() and any(folder.iterdir()):
        raise HistoError(f"{folder} is not empty and is not a demo. Name a new folder.")
    if full:
        # Now, and not after minutes of other work.
        import_extra("torch_geometric", "graph")
    if not (folder / STUDY_FILE).exists():
        write_slide_study(plan)
    if full and not (plan.inputs / _FULL_MARKER).exists():
        for part in (external, models, analyses, blood):
            add_settings(folder, part.extend(plan))
        (plan.inputs / _FULL_MARKER).touch()


def write_slide_study(plan: DemoPlan) -> None:
    inputs, slides = plan.inputs, plan.slides
    (inputs / "slides").mkdir(parents=True, exist_ok=True)
    (inputs / SYNTHETIC_MARKER).write_text("All of this is synthetic. truth.csv holds what was planted.\n")

    def write_slide(row: dict, rng: np.random.Generator) -> None:
        picture = paint_slide(TISSUES[row["tissue"]], row["apparent_age"], _SIDE_PX, rng)
        write_picture_as_svs(inputs / "slides" / f"{row['slide_id']}.svs", picture, MPP, downsamples=(4,))

    with ThreadPoolExecutor(usable_cores()) as pool:
        written = pool.map(write_slide, slides.rows(named=True), plan.rng("slides").spawn(len(slides)))
        list(tqdm(written, desc="drawing slides", total=len(slides), unit="slide", disable=None))
    slides.select("slide_id", "donor_id", "tissue", "age", "sex").write_csv(inputs / "metadata.csv")
    slides.write_csv(inputs / "truth.csv")
    phenotypes = [write_dbgap(plan.donors, inputs, plan.rng("phenotypes"))]
    create_study(plan.folder, inputs / "metadata.csv", inputs / "slides", None, phenotypes, _ENCODER)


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
