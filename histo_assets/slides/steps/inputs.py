"""A study's metadata and slides as they are at one moment, and the digests of users' files."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import polars as pl

from histo_assets.donors.steps import read_study_metadata
from histo_assets.errors import SlideError
from histo_assets.remote.addresses import RemoteFile, TransferError
from histo_assets.slides.files import SlideFile
from histo_assets.slides.index import study_slides
from histo_assets.slides.scratch import Scratch
from histo_assets.slides.steps.last_used import SlidesLastUsed
from histo_assets.store.digests import DigestMemo
from histo_assets.store.names import safe_key
from histo_assets.study import Study

_DAY_S = 24 * 3600
_QUESTIONS_AT_ONCE = 16


class StudyInputs:
    def __init__(self, study: Study) -> None:
        self._study, self._memo = study, DigestMemo(study.artifacts / ".digests")
        self.last_used = SlidesLastUsed(study, study.artifacts)
        self._file_digests: dict[Path, str] = {}
        self._slide_digests: dict[str, str] = {}
        self.may_read_slides = True
        """Sensors have no time to. To them a slide that was touched is stale, until a run finds otherwise."""
        self.scratch = Scratch(study.scratch, self._record)

    @cached_property
    def metadata(self) -> pl.DataFrame:
        # Taken first, so that no result of an older table can pass for one of a newer.
        self.file_digest(self._study.inputs.metadata)
        return read_study_metadata(self._study.inputs).rows

    @cached_property
    def slide_files(self) -> dict[str, SlideFile]:
        """By partition key."""
        inputs = self._study.inputs
        slides = [] if inputs.features else study_slides(self.metadata, inputs.metadata, inputs.slides)
        if not inputs.features:
            self.last_used.refuse_vanished(slides, self._wanted)
        return {safe_key(slide.slide_id): slide for slide in slides}

    @cached_property
    def _wanted(self) -> set[str]:
        excluded = self._study.exclude.apply(self.metadata)["slide_id"]
        return set(self.metadata["slide_id"].to_list()).difference(excluded)

    @cached_property
    def keys_in_use(self) -> list[str]:
        return [key for key, slide in self.slide_files.items() if slide.slide_id in self._wanted]

    def file_digest(self, path: Path) -> str:
        if path not in self._file_digests:
            self._file_digests[path] = self._memo(path)
        return self._file_digests[path]

    def slide_digest(self, key: str) -> str:
        if key not in self._slide_digests:
            slide = self.slide_files[key]
            if remote := slide.remote:
                content = self._memo.known(remote.identity, remote.signature) or f"unread {remote.signature}"
            else:
                paths = [slide.path, *slide.companions()]
                content = " ".join(self._memo(path, may_read=self.may_read_slides) for path in paths)
            self._slide_digests[key] = content
        return self._slide_digests[key]

    def forget_slide(self, key: str) -> None:
        self._slide_digests.pop(key, None)

    def remote_slides(self, keys: Sequence[str]) -> dict[str, RemoteFile]:
        files = ((key, self.slide_files.get(key)) for key in keys)
        return {key: file.remote for key, file in files if file and file.remote}

    def holds_any(self, keys: Sequence[str]) -> bool:
        return any(map(self.scratch.holds, self.remote_slides(keys).values()))

    def recheck_addresses(self, at_most: int | None = None) -> str | None:
        """Ask servers whether slides that were fetched long ago have changed. Returns what prevented it."""
        longest = self._study.scratch.recheck_days * _DAY_S
        due = [
            remote
            for remote in self.remote_slides(self.keys_in_use).values()
            if not remote.signature and (self._memo.age_seconds(remote.identity) or -1) >= longest
        ]
        pool = ThreadPoolExecutor(_QUESTIONS_AT_ONCE)
        try:
            list(pool.map(self._recheck, due[:at_most]))
        except TransferError as error:
            return f"Slides at addresses were not checked for changes: {error}"
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return None

    def _recheck(self, remote: RemoteFile) -> None:
        try:
            now = remote.described()
        except SlideError:
            # A slide that has gone from its server keeps its results: they may have cost hours.
            self._record(remote, self._memo.known(remote.identity, None) or "")
        else:
            self._record(now, self._memo.known(now.identity, now.signature) or "")

    def _record(self, remote: RemoteFile, content: str) -> None:
        self._memo.record(remote.identity, str(remote.signature), content)
