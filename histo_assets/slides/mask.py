"""Tissue outlines with their holes, in level-0 pixels."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import shapely
from shapely.geometry import mapping, shape

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.recipe import MaskMethod
from histo_assets.slides.base import Slide
from histo_assets.slides.segmentation import segment
from histo_assets.slides.thumbnail import Thumbnail
from histo_assets.store.formats import check_version, format_stamp


@dataclass(frozen=True)
class Mask:
    pieces: list[shapely.Polygon]
    slide_mpp: float
    """The side of a square as large as a level-0 pixel."""
    ink_share: float = 0.0
    """Pen ink as a share of ink and tissue together."""

    @property
    def area_mm2(self) -> float:
        return float(shapely.area(self.pieces).sum()) * (self.slide_mpp / 1000) ** 2


def find_tissue(slide: Slide, thumbnail: Thumbnail, method: MaskMethod) -> Mask:
    assert slide.mpp is not None
    tissue, ink = segment(thumbnail.pixels, method)
    pieces = _trace(tissue, thumbnail.scale)
    if not pieces:
        raise SlideError(SlideStatus.BLANK, "no H&E-stained tissue was found")
    ink_share = cv2.countNonZero(ink) / cv2.countNonZero(ink | tissue)
    return Mask(pieces, slide.mpp * slide.pixel_aspect**0.5, ink_share)


def _trace(tissue: np.ndarray, scale: np.ndarray) -> list[shapely.Polygon]:
    # Contours run through points, so they are traced on the corners of the pixels.
    corners = cv2.dilate(np.pad(tissue, (0, 1)), np.ones((2, 2), np.uint8), anchor=(1, 1))
    contours, hierarchy = cv2.findContours(corners, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings: dict[int, list[np.ndarray]] = {}
    for index, contour in enumerate(contours):
        parent = int(hierarchy[0, index, 3])
        if len(contour) >= 3 and (parent < 0 or parent in rings):
            rings.setdefault(index if parent < 0 else parent, []).append(contour[:, 0] * scale)
    # Traced rings may touch themselves, which QuPath refuses.
    traced = [shapely.Polygon(outline, holes) for outline, *holes in rings.values()]
    return list(shapely.get_parts(shapely.make_valid(traced, method="structure", keep_collapsed=False)))


def write_geojson(mask: Mask, path: Path) -> None:
    properties = {"objectType": "annotation", "classification": {"name": "Tissue"}}
    features = [{"type": "Feature", "geometry": mapping(p), "properties": properties} for p in mask.pieces]
    header = format_stamp("mask") | {"slide_mpp": mask.slide_mpp, "ink_share": mask.ink_share}
    path.write_text(json.dumps({"type": "FeatureCollection", **header, "features": features}))


def read_geojson(path: Path) -> Mask:
    stored = json.loads(path.read_bytes())
    check_version("mask", stored["format_version"], path)
    pieces = [shape(feature["geometry"]) for feature in stored["features"]]
    return Mask(pieces, stored["slide_mpp"], stored["ink_share"])
