"""A study as it stands at one moment: its inputs, its artifacts, and which of them are fresh."""

from collections.abc import Callable, Hashable, Sequence
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from histo_assets.sources.metadata import read_metadata
from histo_assets.sources.slide_files import SlideFile, slides_for
from histo_assets.steps.step import WHOLE, Scope, Step
from histo_assets.store.artifacts import Artifact, Stamp
from histo_assets.store.digests import DigestMemo, digest
from histo_assets.store.names import safe_key
from histo_assets.study import Inputs, Study

T = TypeVar("T")


class State(StrEnum):
    FRESH = "fresh"
    MISSING = "missing"
    STALE = "stale"
    FAILED = "failed"
    WAITING = "waiting"
    """For a step upstream."""


def read_study_metadata(inputs: Inputs) -> pl.DataFrame:
    has_other_ages = inputs.open_phenotypes or inputs.dbgap_phenotypes
    return read_metadata(inputs.metadata, ["donor_id", "tissue", *([] if has_other_ages else ["age"])])


class Workspace:
    """Remembers what it has read, so make a new one to see others' changes."""

    def __init__(self, study: Study, steps: Sequence[Step]) -> None:
        """`steps` come upstream first."""
        self.study = study
        self.steps = {step.name: step for step in steps}
        self.root = study.folder / "artifacts"
        self.drafts_folder = self.root / ".drafts"
        self.root.mkdir(mode=0o700, exist_ok=True)
        self.drafts_folder.mkdir(exist_ok=True)
        self._hash_file = DigestMemo(self.root / ".digests")
        self._remembered: dict[Hashable, Any] = {}
        self._stamps: dict[tuple[str, str], Stamp | None] = {}
        self._states: dict[tuple[str, str], State] = {}

    @cached_property
    def metadata(self) -> pl.DataFrame:
        return read_study_metadata(self.study.inputs)

    @cached_property
    def slide_files(self) -> dict[str, SlideFile]:
        """By partition key."""
        inputs = self.study.inputs
        slides = [] if inputs.features else slides_for(self.metadata, inputs.metadata, inputs.slides)
        return {safe_key(slide.slide_id): slide for slide in slides}

    def remember(self, name: Hashable, read: Callable[[], T]) -> T:
        if name not in self._remembered:
            self._remembered[name] = read()
        return self._remembered[name]

    def file_digest(self, path: Path | None) -> str | None:
        return self.remember(("digest", path), lambda: self._hash_file(path)) if path else None

    def keys(self, scope: Scope) -> list[str]:
        return self.remember(scope, lambda: scope.keys(self))

    def artifact(self, step: Step, key: str = WHOLE) -> Artifact:
        usual = f"{self.root}/{step.name}/{key}" if key else f"{self.root}/{step.name}"
        return Artifact(
            f"{self.study.folder}/{step.stem}" if step.stem is not None else usual,
            Path(f"{usual}.stamp.json"),
        )

    def stamp(self, step: Step, key: str = WHOLE) -> Stamp | None:
        if (step.name, key) not in self._stamps:
            self._stamps[step.name, key] = self.artifact(step, key).read_stamp()
        return self._stamps[step.name, key]

    def commit(self, step: Step, key: str, stamp: Stamp, drafts: dict[str, Path]) -> None:
        self.artifact(step, key).commit(stamp, drafts)
        self._stamps[step.name, key] = stamp
        self._states.pop((step.name, key), None)

    def state(self, step: Step, key: str = WHOLE) -> State:
        if (step.name, key) not in self._states:
            if self.awaited(step, key):
                state = State.WAITING
            elif (stamp := self.stamp(step, key)) is None:
                state = State.MISSING
            elif stamp.fingerprint != self.fingerprint(step, key):
                state = State.STALE
            else:
                state = State.FAILED if stamp.error else State.FRESH
            self._states[step.name, key] = state
        return self._states[step.name, key]

    def awaited(self, step: Step, key: str) -> list[str]:
        """The steps upstream that have nothing fresh to offer."""
        return [name for name in step.deps if not self._offers(self.steps[name], step, key)]

    def fingerprint(self, step: Step, key: str) -> str:
        upstream = []
        for name in step.all_deps:
            dep = self.steps[name]
            for own in self._keys_read(step, key, name):
                if self.state(dep, own) in (State.FRESH, State.FAILED) and (stamp := self.stamp(dep, own)):
                    upstream.append((name, own, stamp.error or self._share(step, key, name, stamp)))
        return digest([step.version, step.settings(self, key), upstream])

    def stamps(self, step_name: str, state: State = State.FRESH) -> dict[str, Stamp]:
        """By partition key, for the partitions in this state."""
        step = self.steps[step_name]
        keys = (key for key in self.keys(step.scope) if self.state(step, key) is state)
        return {key: stamp for key in keys if (stamp := self.stamp(step, key))}

    def files(self, step_name: str, suffix: str) -> dict[str, Path]:
        """By partition key, for the fresh partitions."""
        return {key: self.artifact(self.steps[step_name], key).path(suffix) for key in self.stamps(step_name)}

    def read_table(self, step_name: str) -> pl.DataFrame:
        """The rows of a step's fresh partitions."""
        if files := list(self.files(step_name, ".parquet").values()):
            # Without glob=False, brackets in a folder's name would be taken for a pattern.
            return pl.read_parquet(files, glob=False, hive_partitioning=False)
        return pl.DataFrame(schema=self.steps[step_name].schema)

    def _share(self, step: Step, key: str, dep_name: str, stamp: Stamp) -> object:
        if dep_name in step.shares:
            return step.shares[dep_name](self, key)
        return stamp.parts.get(key, stamp.digest) if stamp.parts else stamp.digest

    def _offers(self, dep: Step, step: Step, key: str) -> bool:
        return any(self.state(dep, own) is State.FRESH for own in self._keys_read(step, key, dep.name))

    def _keys_read(self, step: Step, key: str, dep_name: str) -> list[str]:
        scope = self.steps[dep_name].scope
        return [key] if scope is step.scope else self.keys(scope)
