"""Slide files on disk, and their ids."""

import glob
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.remote.addresses import RemoteFile, is_address
from histo_assets.store.folders import identity, search
from histo_assets.tables.spelling import SLIDE_SUFFIXES, clean, slide_id_from

MULTI_FILE_SUFFIXES = (".mrxs", ".vms", ".vmu")
_PASSED_OVER = (".dcm", ".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".nd2")
"""Of other scanners' slides."""


@dataclass(frozen=True)
class SlideFile:
    slide_id: str
    path: Path
    mpp: float | None = None
    """Overrides the file's own pixel size."""
    remote: RemoteFile | None = None
    """Where the slide is, if not on disk. `path` is then only its name."""

    def companions(self) -> list[Path]:
        """The other files of a slide in a format that has several."""
        if not self.path.name.lower().endswith(MULTI_FILE_SUFFIXES):
            return []
        stem = glob.escape(self.path.stem)
        found = self.path.parent.glob(f"{stem}/*" if self.path.suffix.lower() == ".mrxs" else f"{stem}[._(]*")
        return sorted(path for path in found if path != self.path)


def slide_id_of(path: Path) -> str:
    return slide_id_from(path.name if path.name.lower().endswith(SLIDE_SUFFIXES) else path.stem)


def find_slides(inputs: Sequence[Path], mpp: float | None = None) -> list[SlideFile]:
    """Folders are searched. Any other path is taken as given, so that the slide reader can name its fault."""
    paths = []
    for given in inputs:
        if not given.suffix and not given.exists():
            raise HistoError(f"The slide folder {given} does not exist.")
        if not (found := _slides_in(given) if given.is_dir() else [given]):
            raise HistoError(f"No slide files were found in {given}. Is it the right folder, and mounted?")
        paths += found
    return one_file_per_id([SlideFile(slide_id_of(path), path, mpp) for path in paths])


def slides_for(metadata: pl.DataFrame, table: Path, folder: Path | None) -> list[SlideFile]:
    """The files that the table's `path` column names, and every other slide in the folder, by id."""
    if folder and not folder.is_dir():
        raise HistoError(f"The slide folder {folder} does not exist, or is not a folder.")
    in_folder = _slides_in(folder.resolve()) if folder else []
    bases = [table.parent.resolve(), *([folder.resolve()] if folder else [])]
    named = _named_slides(metadata, table, bases, in_folder)
    if named:
        taken = {identity(slide.path) for slide in named}
        in_folder = [path for path in in_folder if identity(path) not in taken]

    slides = named + as_in_table([SlideFile(slide_id_of(path), path) for path in in_folder], metadata)
    return sorted(one_file_per_id(slides), key=lambda slide: slide.slide_id)


def as_in_table(files: Iterable[SlideFile], metadata: pl.DataFrame | None) -> list[SlideFile]:
    """Take each slide's spelling and pixel size from its row."""
    listed = [] if metadata is None else metadata.select("slide_id", "mpp").rows()
    rows = {slide_id.lower(): (slide_id, mpp) for slide_id, mpp in listed}
    found = ((file, *rows.get(file.slide_id.lower(), (file.slide_id, None))) for file in files)
    return [replace(file, slide_id=name, mpp=mpp or file.mpp) for file, name, mpp in found]


def _named_slides(
    metadata: pl.DataFrame, table: Path, bases: list[Path], in_folder: list[Path]
) -> list[SlideFile]:
    rows = metadata.select("slide_id", "path", "mpp").drop_nulls("path").rows()
    by_name: dict[str, list[Path]] = {}
    for path in in_folder if rows else []:
        by_name.setdefault(clean(path.name).lower(), []).append(path)

    slides: dict[Path, SlideFile] = {}
    for slide_id, written, mpp in rows:
        if is_address(written):
            raise HistoError(
                f"{table} gives {slide_id!r} an address. Only a study's own slides can have one."
            )
        relative = os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (Path's raises on "~x.svs")
        places = [base / relative for base in bases]
        if existing := list(filter(os.path.isfile, places)):
            path = existing[0]
        else:
            # The table may come from another machine, or spell accents and case unlike the file system.
            namesakes = by_name.get(places[0].name.lower(), [])
            path = namesakes[0] if len(namesakes) == 1 else places[-1]
        if (other := slides.setdefault(path, SlideFile(slide_id, path, mpp))).slide_id != slide_id:
            raise HistoError(f"{table} gives {path} to two slides, {other.slide_id!r} and {slide_id!r}.")
    return list(slides.values())


def _slides_in(folder: Path) -> list[Path]:
    found = list(search(folder, SLIDE_SUFFIXES + _PASSED_OVER))
    if others := [str(path.relative_to(folder)) for path in found if path.suffix.lower() in _PASSED_OVER]:
        words = f"Left out of {folder}, as folders are not searched for their format: {first_few(others)}"
        warnings.warn(words, stacklevel=1)
    return [path for path in found if path.suffix.lower() not in _PASSED_OVER]


def one_file_per_id(slides: list[SlideFile]) -> list[SlideFile]:
    by_id: dict[str, SlideFile] = {}
    for slide in slides:
        first = by_id.setdefault(slide.slide_id.lower(), slide)
        if first is not slide and identity(first.path) != identity(slide.path):
            raise HistoError(
                f"Two files have the slide id {slide.slide_id!r}: {first.path} and {slide.path}. "
                "Rename or move one."
            )
    return list(by_id.values())
