"""A study's slides, on disk or at addresses."""

from pathlib import Path

import polars as pl

from histo_assets.errors import HistoError
from histo_assets.remote.addresses import ID_FIELD, RemoteFile, filled_in, is_address
from histo_assets.slides.files import MULTI_FILE_SUFFIXES, SlideFile, slide_id_of, slides_for


def study_slides(metadata: pl.DataFrame, table: Path, source: Path | str | None) -> list[SlideFile]:
    """`source` is a folder, an S3 folder or an address with {slide_id} in it. A row's own path wins."""
    rows = metadata.select("slide_id", "path", "mpp").rows()
    remotes = {slide_id: RemoteFile(path) for slide_id, path, _ in rows if is_address(path)}
    if not remotes and not isinstance(source, str):
        return slides_for(metadata, table, source)

    others = metadata.filter(~pl.col("slide_id").is_in(list(remotes)))
    on_disk = slides_for(others, table, source if isinstance(source, Path) else None)
    if isinstance(source, str):
        is_local = {slide.slide_id for slide in on_disk if slide.path.exists()}
        found = _at_address(source, others)
        remotes = {slide_id: file for slide_id, file in found.items() if slide_id not in is_local} | remotes
    if unfit := next(
        (file for file in remotes.values() if file.name.lower().endswith(MULTI_FILE_SUFFIXES)), None
    ):
        raise HistoError(f"{unfit} is in a format of several files, which must be on disk.")
    mpps, taken = {slide_id: mpp for slide_id, _, mpp in rows}, {slide_id.lower() for slide_id in remotes}
    slides = [SlideFile(name, Path(file.name), mpps.get(name), file) for name, file in remotes.items()]
    slides += [slide for slide in on_disk if slide.slide_id.lower() not in taken]
    return sorted(slides, key=lambda slide: slide.slide_id)


def _at_address(source: str, metadata: pl.DataFrame) -> dict[str, RemoteFile]:
    if ID_FIELD in source:
        return {slide_id: filled_in(source, slide_id) for slide_id in metadata["slide_id"]}
    spellings = {slide_id.lower(): slide_id for slide_id in metadata["slide_id"]}
    for slide_id, path in metadata.select("slide_id", "path").drop_nulls().rows():
        spellings[slide_id_of(Path(path.replace("\\", "/"))).lower()] = slide_id
    found: dict[str, RemoteFile] = {}
    for file in RemoteFile(source).slides_within():
        file_id = slide_id_of(Path(file.name))
        if (other := found.setdefault(spellings.setdefault(file_id.lower(), file_id), file)) is not file:
            raise HistoError(
                f"Two files have the slide id {file_id!r}: {other} and {file}. Rename or move one."
            )
    return found
