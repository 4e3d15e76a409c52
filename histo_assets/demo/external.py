"""The full demo's share of: external cohorts, and studies of the clocks themselves."""

from pathlib import Path

import cv2
import numpy as np
import polars as pl

from histo_assets.demo.donors import AGEING_OFFSET_SD
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.demo.plan import DemoPlan
from histo_assets.slides.writing import write_picture_as_svs

_N_SLIDES, _SIDE_PX, _ZOOM = 14, 1000, 2
_COLOUR_BALANCE = (0.94, 1.0, 1.03, 0)


def write_other_scanner_slide(path: Path, apparent_age: float, rng: np.random.Generator) -> None:
    """Lung at 40x, with a cooler white, stored without loss."""
    picture = cv2.multiply(paint_slide(TISSUES["Lung"], apparent_age, _SIDE_PX, rng), _COLOUR_BALANCE)
    finer = cv2.resize(picture, None, fx=_ZOOM, fy=_ZOOM, interpolation=cv2.INTER_CUBIC)
    write_picture_as_svs(path, finer, MPP / _ZOOM, codec="lossless", downsamples=(4,))


def extend(plan: DemoPlan) -> dict:
    """Write the input files, and return the settings to add to study.toml."""
    folder, rng = plan.inputs / "other_scanner", plan.rng("other scanner")
    folder.mkdir(exist_ok=True)
    ids, ages = [f"EXT-{number:02}" for number in range(1, _N_SLIDES + 1)], rng.integers(21, 71, _N_SLIDES)
    for slide_id, age in zip(ids, ages, strict=True):
        write_other_scanner_slide(folder / f"{slide_id}.svs", age + rng.normal(0, AGEING_OFFSET_SD), rng)
    pl.DataFrame({"slide_id": ids, "age": ages}).write_csv(plan.inputs / "other_scanner.csv")
    cohort = {
        "slides": "inputs/other_scanner",
        "metadata": "inputs/other_scanner.csv",
        "tissue": "Lung",
        "clocks": ["Lung", "Liver"],
        "settle_seconds": 0,
        "age_maps": True,
        "recalibrate": True,
    }
    validation = {
        "transfer": True,
        "organ_clocks": True,
        "pan_tissue_clocks": True,
        "regressors": ["ridge", "ols", "bayesian_ridge", "huber", "gamma", "svr"],
        "tile_sampling": True,
        "tissues": ["Lung"],
        "tile_counts": [1, 2, 4],
        "draws": 3,
    }
    return {"cohorts": {"other_scanner": cohort}, "validation": validation}
