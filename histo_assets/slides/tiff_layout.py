"""Which pages of a TIFF file are the slide's pyramid, and what pixel size the file states."""

import re
import struct
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import RESUNIT, TiffFile, TiffPage

from histo_assets.errors import SlideError, SlideStatus
from histo_assets.slides.refusals import truncated

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_MICRONS_PER_TIFF_UNIT: dict[int, float] = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1_000,
    RESUNIT.MICROMETER: 1,
}
_MICRONS_PER_NAMED_UNIT = {"m": 1e6, "cm": 1e4, "mm": 1e3, "nm": 1e-3, "pm": 1e-6} | dict.fromkeys(
    ("\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m", "\\u00B5m", "um", "micron"), 1.0
)
# Aperio names these at the start of a line, QPTIFF in a tag, and other writers give the name alone.
_PHOTOGRAPH = re.compile(r"(^|<ImageType>)(label|macro|overview|thumbnail)\b", re.IGNORECASE | re.MULTILINE)
_SIDE_IMAGE = re.compile(r"\b(label|macro|overview|thumbnail)( image)?$", re.IGNORECASE)
_COLOURS = ("red", "green", "blue")
_LEAST_SHARE_OF_A_SCAN = 0.1


def check_directories(path: Path) -> None:
    """Refuse a file that ends inside its chain of pages, which tifffile would only log."""
    size, seen = path.stat().st_size, set()
    with path.open("rb") as file:
        header = file.read(4)
        order = "<" if header.startswith(b"II") else ">"
        count, entry_bytes, pointer = ("Q", 20, "Q") if b"+" in header else ("H", 12, "I")

        def number(code: str, position: int) -> int:
            length = struct.calcsize(code)
            if position + length > size:
                raise truncated()
            file.seek(position)
            return struct.unpack(order + code, file.read(length))[0]

        offset = number(pointer, struct.calcsize(pointer))
        while offset and offset not in seen:
            seen.add(offset)
            offset = number(pointer, offset + struct.calcsize(count) + number(count, offset) * entry_bytes)


def find_pyramid(file: TiffFile) -> list[tuple[float, list[TiffPage]]]:
    """Each level's downsample and its pages: one, or one per colour where OME-TIFF stores them apart."""
    pages = [page.aspage() for page in file.pages]
    if any(offset >= file.filehandle.size for page in pages for offset in page.subifds or ()):
        raise truncated()
    scans = [page for page in pages if not _PHOTOGRAPH.search(page.description)] or pages
    base = max(scans, key=lambda page: page.imagewidth * page.imagelength)
    if not (file.is_svs or file.is_ome or file.is_imagej):
        _refuse_several_scans(1 + sum(_is_another_scan(base, page) for page in scans))
    planes = [base]
    if base.samplesperpixel == 1 and file.is_ome and _ome_pixels(file, base).get("SizeC") == "3":
        planes = [page for page in scans if page.shape == base.shape]
        planes = planes if len(planes) == 3 else [base]
    smaller = [
        [page.aspage() for page in level] for level in zip(*(p.pages or () for p in planes), strict=True)
    ]
    if not smaller and len(planes) == 1:
        smaller = [[page] for page in scans if page.is_tiled and (page.is_reduced or file.is_svs)]
    levels = {1.0: planes}
    for level in smaller:
        alike = (level[0].samplesperpixel, level[0].dtype) == (base.samplesperpixel, base.dtype)
        if alike and (downsample := _downsample(base, level[0])):
            levels.setdefault(downsample, level)
    return sorted(levels.items())


def _is_another_scan(base: TiffPage, page: TiffPage) -> bool:
    is_large = page.size >= _LEAST_SHARE_OF_A_SCAN * base.size and page.samplesperpixel >= 3
    is_level = page.is_reduced or (_downsample(base, page) or 1) > 1
    return page is not base and is_large and not is_level and page.resolution == base.resolution


def _refuse_several_scans(n_scans: int) -> None:
    if n_scans > 1:
        raise SlideError(
            SlideStatus.UNSUPPORTED, f"the file holds {n_scans} scans; save each as its own file"
        )


def colour_order(file: TiffFile, base: TiffPage) -> list[int] | None:
    """Where red, green and blue are among the channels, if OME-TIFF names them in another order."""
    channels = _ome_pixels(file, base).findall("{*}Channel") if file.is_ome else []
    names = [channel.get("Name", "").strip().lower() for channel in channels]
    for colours in (_COLOURS, tuple(colour[0] for colour in _COLOURS)):
        if sorted(names) == sorted(colours) and tuple(names) != colours:
            return [names.index(colour) for colour in colours]
    return None


def _downsample(base: TiffPage, page: TiffPage) -> float | None:
    """None if the page has another shape than the slide."""
    sides = ((base.imagewidth, page.imagewidth), (base.imagelength, page.imagelength))
    ratio = max(sides)[0] / max(sides)[1]
    # Scanners shrink by a whole number and then round the size, so the ratio of sizes is slightly off.
    for downsample, slack in ((max(1, round(ratio)), 1), (ratio, 2)):
        if all(abs(full / downsample - small) < slack for full, small in sides):
            return float(downsample)
    return None


def stated_pixel_sizes(file: TiffFile, base: TiffPage) -> list[tuple[float, float]]:
    """Microns per pixel, in x and y: by the description, and by the resolution tags."""
    return list(filter(None, (_described_size(file, base), _tagged_size(file, base))))


def _described_size(file: TiffFile, base: TiffPage) -> tuple[float, float] | None:
    if file.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+(?:[eE]-?\d+)?)", base.description)):
        return (float(stated[1].replace(",", ".")),) * 2
    if file.is_ome:
        with suppress(KeyError, ValueError):
            pixels = _ome_pixels(file, base).attrib
            x, y = (
                float(pixels[name]) * _MICRONS_PER_NAMED_UNIT[pixels.get(f"{name}Unit", "um")]
                for name in ("PhysicalSizeX", "PhysicalSizeY")
            )
            return x, y
    return None


def _tagged_size(file: TiffFile, base: TiffPage) -> tuple[float, float] | None:
    named_unit = (file.imagej_metadata or {}).get("unit", "")
    microns = _MICRONS_PER_NAMED_UNIT.get(named_unit) or _MICRONS_PER_TIFF_UNIT.get(base.resolutionunit)
    fractions = [base.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution")]
    if not microns or not all(pixels and units for pixels, units in fractions):
        return None
    x, y = (microns * units / pixels for pixels, units in fractions)
    return x, y


def stated_scanner(base: TiffPage) -> str | None:
    if serial := re.search(r"\|\s*ScanScope ID\s*=\s*([^|\s]+)", base.description):
        return f"Aperio {serial[1]}"
    return (
        " ".join(filter(None, (str(base.tags.valueof(tag, "")).strip() for tag in ("Make", "Model")))) or None
    )


def _ome_pixels(file: TiffFile, base: TiffPage) -> Element:
    listed = ElementTree.fromstring(file.ome_metadata).findall("{*}Image")
    scans = [image for image in listed if not _SIDE_IMAGE.search(image.get("Name", ""))] or listed
    images = [pixels for image in scans for pixels in image.findall("{*}Pixels")]
    size = (str(base.imagewidth), str(base.imagelength))
    pixels = next((i for i in images if (i.get("SizeX"), i.get("SizeY")) == size), Element("Pixels"))
    pixel_size = pixels.get("PhysicalSizeX")
    if pixel_size:
        _refuse_several_scans(sum(image.get("PhysicalSizeX") == pixel_size for image in images))
    return pixels
