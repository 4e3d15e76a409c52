"""How far a run has got, on a terminal or in a job's log."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress

from tqdm import tqdm

from histo_assets.engine.building import Outcome
from histo_assets.engine.planning import Batch
from histo_assets.engine.step import STUDY, Step
from histo_assets.engine.workspace import Workspace

_IN_WORDS = "{desc}: {n:,} of {total:,} {unit}(s) done, about {remaining} left."
_EVERY_S = 20


class _Log:
    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say

    def write(self, text: str) -> None:
        if line := text.strip():
            self._say(line.replace(", about ? left", "").replace(", about 00:00 left", ""))


def progress_bar(batch: Batch, say: Callable[[str], object] | None) -> tqdm:
    scope, names = batch.steps[0].scope, [step.name for step in batch.steps]
    label = "tables" if scope is STUDY else ", ".join(names)
    total, unit = (len(batch.steps), "asset") if scope is STUDY else (len(batch.keys), scope.name)
    if say:
        spacing = {"mininterval": _EVERY_S, "maxinterval": float("inf"), "miniters": 1, "smoothing": 0}
        return tqdm(desc=label, total=total, unit=unit, file=_Log(say), bar_format=_IN_WORDS, **spacing)
    bar = tqdm(desc=label, total=total, unit=unit, disable=None)
    if bar.disable:
        # Without a terminal, a log would otherwise stay empty for hours.
        tqdm.write(f"Running {label}: {total:,} {unit}(s).", file=sys.stderr)
    return bar


class StampWatch:
    """Follows batches that other processes build."""

    def __init__(self, workspace: Workspace, batches: Sequence[Batch]) -> None:
        self._workspace, self._next_look, self._n_counted = workspace, 0.0, 0
        self.places = [(step, key) for batch in batches for key in batch.keys for step in batch.steps]
        self._times = [self._time(*place) for place in self.places]

    def advance(self, bar: tqdm) -> None:
        if time.monotonic() > self._next_look:
            self._count(bar, compress(self.places, self._are_new()))
            self._next_look = time.monotonic() + _EVERY_S / 2

    def finish(self, bar: tqdm) -> None:
        self._count(bar, self.places)

    def _count(self, bar: tqdm, done: Iterable[tuple[Step, str]]) -> None:
        n_done = len({key or step.name for step, key in done})
        bar.update(n_done - self._n_counted)
        self._n_counted = n_done

    def outcomes(self) -> Iterator[Outcome]:
        for step, key in self.places:
            self._workspace.look_again([step], key)
        for (step, key), is_new in zip(self.places, self._are_new(), strict=True):
            if is_new and (stamp := self._workspace.stamp(step, key)):
                yield Outcome(step, key, stamp, was_built=True)

    def _are_new(self) -> list[bool]:
        return [self._time(*place) != old for place, old in zip(self.places, self._times, strict=True)]

    def _time(self, step: Step, key: str) -> int | None:
        with suppress(FileNotFoundError):
            return self._workspace.artifact(step, key).stamp_path.stat().st_mtime_ns
        return None
