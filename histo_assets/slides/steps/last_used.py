"""The slides that the clocks last drew on, so that an unmounted disk is not taken for their removal."""

import json
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from histo_assets.errors import HistoError, first_few
from histo_assets.slides.files import SlideFile
from histo_assets.store.atomic import write_text
from histo_assets.store.formats import check_version, format_stamp
from histo_assets.study import Study


class SlidesLastUsed:
    def __init__(self, study: Study, artifacts: Path) -> None:
        self._study, self._artifacts, self._path = study, artifacts, artifacts / ".slides_in_use.json"

    @cached_property
    def folders(self) -> dict[str, str | None]:
        """By slide id, the folder that it lay in. None for a slide at an address."""
        if self._path.exists():
            stored = json.loads(self._path.read_bytes())
            check_version("slides_in_use", stored["format_version"], self._path)
            return stored["folders"]
        # Version 0.1.0 kept only the ids.
        lists = self._artifacts.glob("slide_features/*.offered.json")
        return {
            name: None
            for path in lists
            if "imported" not in path.name
            for name in json.loads(path.read_bytes())
        }

    def record(self, slides: Iterable[SlideFile]) -> None:
        self.folders = {slide.slide_id: self._folder_of(slide) for slide in slides}
        write_text(self._path, json.dumps(format_stamp("slides_in_use") | {"folders": self.folders}))

    def refuse_vanished(self, slides: Sequence[SlideFile], wanted: Collection[str]) -> None:
        """Some files deleted from a folder are a choice. A whole folder, or most slides, may not be."""
        present = {slide.slide_id: slide for slide in slides if slide.remote or slide.path.exists()}
        expected = [slide_id for slide_id in self.folders if slide_id in wanted]
        if not (gone := [slide_id for slide_id in expected if slide_id not in present]):
            return
        inhabited = {None, *map(self._folder_of, present.values())}
        if 2 * len(gone) <= len(expected):
            gone = [slide_id for slide_id in gone if self.folders[slide_id] not in inhabited]
        if gone:
            inputs, folders = self._study.inputs, {self.folders[slide_id] for slide_id in gone}
            usual = inputs.slides or f"the folders that {inputs.metadata} names"
            places = sorted(str(self._study.folder / relative if relative else usual) for relative in folders)
            raise HistoError(
                f"{len(gone):,} slide(s) that the results rest on are no longer in {first_few(places, 3)} "
                f"({first_few(gone, 3)}). Is it mounted? Nothing was changed. To remove them on purpose, "
                "delete their rows from the metadata, or list them under [exclude.slides] in study.toml."
            )

    def _folder_of(self, slide: SlideFile) -> str | None:
        """Within the study, relative to it, so that the study can move."""
        return None if slide.remote else str(slide.path.parent).removeprefix(f"{self._study.folder}/")
