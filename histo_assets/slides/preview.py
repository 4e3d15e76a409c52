"""What later steps need of a slide, in one small JPEG, so that they need not fetch and open it again."""

import json
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from histo_assets.slides.base import Level, Pyramid
from histo_assets.slides.thumbnail import Thumbnail
from histo_assets.store.formats import check_version, format_stamp

SUFFIX = ".thumbnail.jpg"


@dataclass(frozen=True)
class Preview:
    pyramid: Pyramid
    thumbnail: Thumbnail


def write_preview(pyramid: Pyramid, thumbnail: Thumbnail, path: Path) -> None:
    header = format_stamp("thumbnail") | {
        "scale": thumbnail.scale.tolist(),
        "levels": [astuple(level) for level in pyramid.levels],
        "mpp": pyramid.mpp,
        "pixel_aspect": pyramid.pixel_aspect,
    }
    Image.fromarray(thumbnail.pixels).save(
        path, "JPEG", quality=90, subsampling=0, comment=json.dumps(header)
    )


def read_preview(path: Path) -> Preview:
    with Image.open(path, formats=["JPEG"]) as image:
        header, pixels = json.loads(image.info["comment"]), np.asarray(image)
    check_version("thumbnail", header["format_version"], path)
    pyramid = Pyramid()
    pyramid.levels = [Level(*level) for level in header["levels"]]
    pyramid.mpp, pyramid.pixel_aspect = header["mpp"], header["pixel_aspect"]
    return Preview(pyramid, Thumbnail(pixels, np.array(header["scale"])))
