"""Timing, and the rows of the results table."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

WORK = Path(__file__).parent / "work"


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    reference: str = ""
    result: str = ""

    def markdown(self) -> str:
        return f"| {self.work} | {self.ours} | {self.reference} | {self.result} |"


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def alternately(runs: Mapping[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    """Each run's median. They take turns, so that a slow spell of the machine hits all alike."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(repeats)]
    return {name: statistics.median(values[name] for values in rounds) for name in runs}


def rate_row(work: str, ours: float, theirs: float, reference: str) -> Row:
    digits = 1 if min(ours, theirs) < 100 else 0
    return Row(
        work, f"{ours:,.{digits}f} tiles/s", f"{theirs:,.{digits}f} ({reference})", f"{ours / theirs:.2f}x"
    )
