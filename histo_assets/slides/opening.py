"""Choose a slide's reader, and refuse what cannot be tiled."""

from pathlib import Path

import openslide
import tifffile

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.slides.base import Slide
from histo_assets.slides.openslide_formats import OpenSlideSlide
from histo_assets.slides.tiff import TiffSlide

MIN_MPP, MAX_MPP = 0.05, 4.0
_MPP_FIX = "state it with --mpp or in the metadata's `mpp` column"


def open_slide(path: Path, mpp: float | None = None) -> Slide:
    """Open a slide whose pixel size is known. `mpp` overrides the file's own."""
    if not path.is_file():
        raise SlideError(SlideStatus.MISSING_FILE, f"there is no file {path}")
    vendor = openslide.OpenSlide.detect_format(path)
    try:
        slide = TiffSlide(path) if vendor in ("aperio", "generic-tiff") else OpenSlideSlide(path)
    except openslide.OpenSlideUnsupportedFormatError:
        raise SlideError(SlideStatus.UNSUPPORTED, "not a whole-slide image that can be read") from None
    except (openslide.OpenSlideError, tifffile.TiffFileError) as error:
        raise SlideError(SlideStatus.CORRUPT, str(error)) from error
    slide.mpp = slide.mpp if mpp is None else mpp
    if slide.mpp is None or not MIN_MPP <= slide.mpp <= MAX_MPP:
        slide.close()
        fault = (
            "the file states no pixel size" if slide.mpp is None else f"{slide.mpp:.4g} um/px is implausible"
        )
        raise SlideError(SlideStatus.BAD_PIXEL_SIZE, f"{fault}; {_MPP_FIX}")
    return slide
