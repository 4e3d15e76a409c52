"""How far number format and scanner resolution move a predicted age, on synthetic slides."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.embedding import MODELS
from benchmarks.measuring import Row
from histo_assets.api.fitting import fit_clocks
from histo_assets.api.slides import embed_slides
from histo_assets.clocks.clock import Clock
from histo_assets.clocks.scoring import score_features
from histo_assets.clocks.settings import ClockSettings
from histo_assets.demo.painting import MPP, TISSUES, paint_slide
from histo_assets.donors.exclusions import Exclusions
from histo_assets.encoders.opening import open_encoder
from histo_assets.encoders.registry import resolve
from histo_assets.recipe import Precision, Tiling
from histo_assets.slides.files import find_slides
from histo_assets.slides.plane import resize
from histo_assets.slides.writing import write_czi, write_picture_as_svs
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.metadata import METADATA_SCHEMA

_N_SLIDES, _N_RESCANNED, _SIDE_PX = 30, 6, 900
_WRITERS: dict[str, Callable[[Path, np.ndarray, float], None]] = {
    "svs": write_picture_as_svs,
    "czi": write_czi,
}
_SCANNERS = ((0.25, "svs"), (0.1725, "svs"), (0.5, "czi"), (0.1725, "czi"))
_FORMATS = {"svs": "JPEG", "czi": "lossless"}
_CHANGES = (
    ((0.1725, "czi"), (MPP, "czi")),
    ((0.25, "svs"), (MPP, "svs")),
    ((0.1725, "svs"), (MPP, "svs")),
    ((MPP, "czi"), (MPP, "svs")),
)


def fidelity(_repeats: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    ages, names = rng.uniform(20, 70, _N_SLIDES), [f"{i:02}" for i in range(_N_SLIDES)]
    pictures = [paint_slide(TISSUES["Lung"], age + rng.normal(0, 5), _SIDE_PX, rng) for age in ages]
    table = pl.DataFrame(
        {"slide_id": names, "donor_id": names, "tissue": "Lung", "age": ages, "age_kind": "exact"}
    )
    metadata = table.match_to_schema(METADATA_SCHEMA, missing_columns="insert")
    with tempfile.TemporaryDirectory() as scratch:
        slides = _scan(Path(scratch), pictures, MPP, "svs")
        rescans = {scanner: _scan(Path(scratch), pictures[:_N_RESCANNED], *scanner) for scanner in _SCANNERS}
        for label, model in MODELS.items():
            exact, fast = _embed(slides, model, "fp32"), _embed(slides, model, "auto")
            clock = fit_clocks(exact, metadata, ClockSettings(), Exclusions()).clocks["Lung"]
            yield _shift(f"{label}, {fast.obs['precision'][0]} against fp32", clock, fast, exact)
            scans = {scanner: _embed(folder, model, "auto") for scanner, folder in rescans.items()}
            scans[MPP, "svs"] = fast
            for new, old in _CHANGES:
                work = f"{label}, {_FORMATS[new[1]]} at {new[0]} um/px against {_FORMATS[old[1]]} at {old[0]}"
                yield _shift(work, clock, scans[new], scans[old])


def _scan(parent: Path, pictures: list[np.ndarray], mpp: float, suffix: str) -> Path:
    """Each scanner averages the same fine picture over its own pixels."""
    (folder := parent / f"{mpp}-{suffix}").mkdir()
    side = round(_SIDE_PX * MPP / mpp)
    for i, picture in enumerate(pictures):
        fine = resize(picture, 6 * _SIDE_PX, 6 * _SIDE_PX)
        _WRITERS[suffix](folder / f"{i:02}.{suffix}", resize(fine, side, side), mpp)
    return folder


def _embed(folder: Path, model: str, precision: Precision) -> SlideFeatures:
    features = embed_slides(
        find_slides([folder]), Tiling(), open_encoder(resolve(model), "auto", precision)
    ).features
    assert features is not None
    return features


def _shift(work: str, clock: Clock, changed: SlideFeatures, original: SlideFeatures) -> Row:
    original = original.take(changed.slide_ids)
    after, before = (score_features(clock, f)["predicted_age"].to_numpy() for f in (changed, original))
    moved = np.linalg.norm(changed.values - original.values, axis=1) / np.linalg.norm(original.values, axis=1)
    shifts = np.abs(after - before)
    return Row(
        work,
        f"slide vector moves {moved.mean():.1%}",
        "",
        f"{shifts.mean():.2f} years, at worst {shifts.max():.2f}",
    )
