"""Choose a slide's reader, and refuse what cannot be tiled."""

from pathlib import Path

from histo_assets.errors import SlideError, SlideStatus, TemporaryError
from histo_assets.slides import tiff_layout
from histo_assets.slides.base import Slide
from histo_assets.slides.refusals import truncated
from histo_assets.slides.tiff import TiffSlide

MIN_MPP, MAX_MPP = 0.05, 4.0
MAX_AREA_MM2 = 15_000
"""Four times a double-width glass slide."""

_COARSEST_SCAN, _SAME_SIZE = 8, 0.1
_CZI_SIGNATURE = b"ZISRAWFILE"
_MPP_FIX = "give the microns per pixel with --mpp (outside a study) or in the metadata's `mpp` column"


def open_slide(path: Path, mpp: float | None = None) -> Slide:
    """Open a slide whose pixel size is known. `mpp` overrides the file's own."""
    slide = open_unchecked(path)
    if mpp is not None:
        slide.mpp, slide.pixel_aspect, slide.second_mpp = mpp, 1.0, None
    if fault := _scale_fault(slide):
        slide.close()
        raise fault
    return slide


def open_unchecked(path: Path) -> Slide:
    """Whatever its pixel size."""
    try:
        return _open(path)
    except SlideError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise SlideError(SlideStatus.MISSING_FILE, f"{path} cannot be opened: {error.strerror}") from error
    except ImportError:
        raise
    except Exception as error:
        # Given a damaged header, the format libraries raise nearly every kind of exception.
        raise SlideError(SlideStatus.CORRUPT, f"its header cannot be read ({error!r})") from error


def _open(path: Path) -> Slide:
    with path.open("rb") as file:
        signature = file.read(len(_CZI_SIGNATURE))
    if not signature:
        raise truncated()
    if signature == _CZI_SIGNATURE:
        return _open_czi(path)
    is_tiff = signature.startswith(tiff_layout.SIGNATURES)
    if is_tiff and path.suffix.lower() == ".svs":
        return TiffSlide(path)

    import openslide

    from histo_assets.slides.openslide_formats import OpenSlideSlide

    vendor = openslide.OpenSlide.detect_format(path)
    if is_tiff and vendor in (None, "aperio", "generic-tiff"):
        return TiffSlide(path)
    if vendor is None:
        reason = (
            "not a slide format that can be read; export it as OME-TIFF, from its scanner's viewer or QuPath"
        )
        raise SlideError(SlideStatus.UNSUPPORTED, reason)
    try:
        return OpenSlideSlide(path)
    except openslide.OpenSlideError:
        if is_tiff:
            tiff_layout.check_directories(path)
        raise


def _open_czi(path: Path) -> Slide:
    try:
        from histo_assets.slides.czi import CziSlide
    except ModuleNotFoundError:
        # With that cause, it is tried again.
        reason = "CZI files need Zeiss's reader. In the Histo Assets checkout, run: make czi"
        raise SlideError(SlideStatus.UNSUPPORTED, reason) from TemporaryError()
    return CziSlide(path)


def _scale_fault(slide: Slide) -> SlideError | None:
    if slide.mpp is None:
        return SlideError(SlideStatus.BAD_PIXEL_SIZE, f"the file states no pixel size; {_MPP_FIX}")
    x, y = slide.mpp, slide.mpp * slide.pixel_aspect
    if (other := slide.second_mpp) and MIN_MPP <= other <= _COARSEST_SCAN and abs(other / x - 1) > _SAME_SIZE:
        fault = f"the file states two pixel sizes, {x:.4g} and {other:.4g} um/px"
        return SlideError(SlideStatus.BAD_PIXEL_SIZE, f"{fault}; {_MPP_FIX}")
    for size in (x, y):
        if not MIN_MPP <= size <= MAX_MPP:
            fault = f"{size:.4g} um/px is implausible (not from {MIN_MPP:g} to {MAX_MPP:g})"
            return SlideError(SlideStatus.BAD_PIXEL_SIZE, f"{fault}; {_MPP_FIX}")
    width_mm, height_mm = slide.levels[0].width * x / 1000, slide.levels[0].height * y / 1000
    if width_mm * height_mm > MAX_AREA_MM2:
        fault = f"at {x:.4g} um/px it measures {width_mm:,.0f} x {height_mm:,.0f} mm, more than any slide"
        return SlideError(SlideStatus.TOO_LARGE, f"{fault}; if that is wrong, {_MPP_FIX}")
    return None
