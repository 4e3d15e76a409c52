"""A study as it stands at one moment: its inputs, its artifacts, and which of them are fresh."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from histo_assets.engine.artifacts import Artifact, Stamp
from histo_assets.engine.feature import Feature
from histo_assets.engine.publishing import published, refuse_foreign_artifacts
from histo_assets.engine.step import STUDY, WHOLE, Scope, Step
from histo_assets.errors import HistoError, SlideStatus
from histo_assets.store.digests import digest

if TYPE_CHECKING:
    from histo_assets.slides.steps.inputs import StudyInputs
    from histo_assets.study import Study


class State(StrEnum):
    FRESH = "fresh"
    MISSING = "missing"
    STALE = "stale"
    FAILED = "failed"
    WAITING = "waiting"
    """For a step upstream."""


class Workspace:
    """Remembers what it has read, so make a new one to see others' changes."""

    def __init__(
        self, study: Study, steps: Sequence[Step], inputs: StudyInputs, features: Sequence[Feature]
    ) -> None:
        """`steps` come upstream first. `features` are all there are, switched on or not."""
        self.study = study
        self.steps = {step.name: step for step in steps}
        self.root = study.artifacts
        self.drafts_folder = self.root / ".drafts"
        refuse_foreign_artifacts(self.root)
        self.inputs, self._features = inputs, features
        self.unloadable: dict[str, HistoError] = {}
        """By name, the models that have failed to load."""
        self._remembered: dict[Hashable, Any] = {}
        self._stamps: dict[str, dict[str, Stamp | None]] = {step.name: {} for step in steps}
        self._states: dict[str, dict[str, State]] = {step.name: {} for step in steps}

    def step(self, name: str) -> Step:
        """For a name that a user chose."""
        if name in self.steps:
            return self.steps[name]
        for feature in self._features:
            if feature.has_asset(name) and (advice := feature.advice(self.study)):
                raise HistoError(f"{name} is switched off. {advice}")
        raise HistoError(f"No asset or group matches {name!r}. This study has: {', '.join(self.steps)}.")

    def remember[T](self, name: Hashable, read: Callable[[], T]) -> T:
        if name not in self._remembered:
            self._remembered[name] = read()
        return self._remembered[name]

    def file_digest(self, path: Path | None) -> str | None:
        return self.inputs.file_digest(path) if path else None

    def keys(self, scope: Scope) -> list[str]:
        return self.remember(scope, lambda: scope.keys(self))

    def artifact(self, step: Step, key: str = WHOLE) -> Artifact:
        usual = f"{self.root}/{step.name}/{key}" if key else f"{self.root}/{step.name}"
        artifact = Artifact(usual, Path(f"{usual}.stamp.json"))
        return artifact if step.stem is None else published(self.study, step, artifact)

    def prepare(self) -> None:
        """Before the first write. Only looking at a study writes nothing that matters."""
        self.root.mkdir(mode=0o700, exist_ok=True)
        self.drafts_folder.mkdir(exist_ok=True)

    def check_outputs(self, steps: Iterable[Step]) -> None:
        """Raise if a file of the user's lies where one of these steps would write."""
        for step in steps:
            if (artifact := self.artifact(step)).published:
                artifact.published.check(map(artifact.published_name, step.known_files(self)))

    def stamp(self, step: Step, key: str = WHOLE) -> Stamp | None:
        if key not in (stamps := self._stamps[step.name]):
            stamps[key] = self.artifact(step, key).read_stamp()
        return stamps[key]

    def commit(self, step: Step, key: str, stamp: Stamp, drafts: dict[str, Path]) -> None:
        self.artifact(step, key).commit(stamp, drafts)
        self.look_again([step], key)
        self._stamps[step.name][key] = stamp

    def look_again(self, steps: Sequence[Step], key: str) -> None:
        """Forget these steps' stamps of this partition, and the states that follow from them."""
        for step in steps:
            self._stamps[step.name].pop(key, None)
            self._states[step.name].pop(key, None)
            for later, is_one_to_one in self._downstream[step.name].items():
                if is_one_to_one:
                    self._states[later].pop(key, None)
                else:
                    self._states[later].clear()

    def start_new_run(self) -> None:
        """Forget tables and models. Stamps and states are kept: reading 77,000 again would take seconds."""
        self._remembered.clear()

    def state(self, step: Step, key: str = WHOLE) -> State:
        if key not in (states := self._states[step.name]):
            if self.awaited(step, key):
                state = State.WAITING
            elif (stamp := self.stamp(step, key)) is None:
                state = State.MISSING
            elif stamp.fingerprint != self.fingerprint(step, key):
                state = State.STALE
            else:
                state = State.FAILED if stamp.error else State.FRESH
            states[key] = state
        return states[key]

    def awaited(self, step: Step, key: str) -> list[str]:
        """The steps upstream that have nothing fresh to offer, or less than the last result was made from."""
        empty = [name for name in step.deps if not self._offers(self.steps[name], step, key)]
        return list(dict.fromkeys(empty + self.lapsed(step)))

    def lapsed(self, step: Step) -> list[str]:
        """Absence is no answer: the deps whose partitions were in the last result, and are not fresh now."""
        if step.scope is not STUDY:
            return []
        found = []
        for name, used in self.last_read(step).items():
            dep = self.steps[name]
            keys = self.keys(dep.scope)
            absent = (key for key in keys if self.state(dep, key) is not State.FRESH and key in used)
            if not keys or any(not self._is_bad_slide(dep, key) for key in absent):
                found.append(name)
        return found

    def last_read(self, step: Step) -> dict[str, set[str]]:
        """By dep, the partitions that a whole-study step's last result was made from."""
        artifact = self.artifact(step)
        # A cohort's scores are in its history, whatever becomes of its slides.
        deps = [self.steps[name] for name in step.all_deps if not self.steps[name].is_scheduled]
        stamp = self.stamp(step) or artifact.last_stamp()
        used: Mapping[str, Sequence[str]]
        if artifact.published and not artifact.published.remains():
            used = {}
        elif step.predecessor_read:
            used = step.predecessor_read(self)
        elif stamp and stamp.sources is not None:
            used = stamp.sources
        elif stamp and stamp.has_had_result:
            # Stamps of format 1 do not say, so whatever has had a result counts.
            used = {
                dep.name: [key for key in self.keys(dep.scope) if self._has_had_result(dep, key)]
                for dep in deps
            }
        else:
            # Published files have outlived `artifacts/`, and may hold anything.
            used = {dep.name: self.keys(dep.scope) for dep in deps if artifact.published}
        return {dep.name: set(used[dep.name]) for dep in deps if used.get(dep.name)}

    def fresh_sources(self, step: Step) -> dict[str, list[str]] | None:
        return {name: list(self.stamps(name)) for name in step.all_deps} if step.scope is STUDY else None

    def fingerprint(self, step: Step, key: str) -> str:
        upstream = []
        for name in step.all_deps:
            dep = self.steps[name]
            for dep_key in self._keys_read(step, key, name):
                if self.state(dep, dep_key) in (State.FRESH, State.FAILED) and (
                    stamp := self.stamp(dep, dep_key)
                ):
                    upstream.append((name, dep_key, stamp.error or self._part_read(step, key, name, stamp)))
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

    @cached_property
    def _downstream(self) -> dict[str, dict[str, bool]]:
        """For each step, all that follow from it, and whether they do so partition by partition."""
        found: dict[str, dict[str, bool]] = {name: {} for name in self.steps}
        for step in reversed(self.steps.values()):
            for name in step.all_deps:
                is_alike = self.steps[name].scope is step.scope
                for later, is_one_to_one in ({step.name: True} | found[step.name]).items():
                    found[name][later] = found[name].get(later, True) and is_alike and is_one_to_one
        return found

    def _has_had_result(self, step: Step, key: str) -> bool:
        stamp = self.stamp(step, key) or self.artifact(step, key).last_stamp()
        return bool(stamp and stamp.has_had_result)

    def _is_bad_slide(self, step: Step, key: str) -> bool:
        """Whether the slide itself is at fault, here or at an earlier stage. That is an answer."""
        if (state := self.state(step, key)) is State.FAILED and (stamp := self.stamp(step, key)):
            return stamp.details.get("status") not in (None, SlideStatus.OUT_OF_MEMORY)
        stages = (self.steps[name] for name in step.deps if self.steps[name].scope is step.scope)
        return state is State.WAITING and any(self._is_bad_slide(stage, key) for stage in stages)

    def _part_read(self, step: Step, key: str, dep_name: str, stamp: Stamp) -> object:
        if dep_name in step.parts_read:
            return step.parts_read[dep_name](self, key)
        return stamp.parts.get(key, stamp.digest) if stamp.parts else stamp.digest

    def _offers(self, dep: Step, step: Step, key: str) -> bool:
        return any(
            self.state(dep, dep_key) is State.FRESH for dep_key in self._keys_read(step, key, dep.name)
        )

    def _keys_read(self, step: Step, key: str, dep_name: str) -> list[str]:
        scope = self.steps[dep_name].scope
        return [key] if scope is step.scope else self.keys(scope)
