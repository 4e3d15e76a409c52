"""A fitted clock and its file: safetensors arrays with a JSON header. No pickle, no donor's data."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash
from pydantic import ConfigDict, Field

from histo_assets.clocks.age_trend import AgeTrend
from histo_assets.clocks.covariates import Levels
from histo_assets.clocks.judging import judge
from histo_assets.clocks.looks import Limits
from histo_assets.clocks.models import MODEL_KINDS, Model
from histo_assets.clocks.settings import ClockSettings
from histo_assets.clocks.training_range import TrainingRange
from histo_assets.errors import HistoError
from histo_assets.recipe import Recipe
from histo_assets.settings import Settings
from histo_assets.store.digests import digest
from histo_assets.store.model_files import SIGNS_OF_DAMAGE, read_model_file, write_model_file
from histo_assets.store.names import tissue_slugs
from histo_assets.verdicts import Verdict

SYNTHETIC_CLOCK = "This clock was fitted on synthetic data. Its ages say nothing about real tissue."


class ClockCard(Settings):
    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    tissue: str
    """The clock's name: its tissue, or else the organ or group of `training_tissues`."""
    training_tissues: list[str]
    max_tiles: int | None
    """The cap on each training slide's tiles, if there was one."""
    recipe: Recipe | None
    """None for a clock fitted on features made elsewhere, which cannot score slides."""
    feature_names: list[str]
    covariate_levels: Levels
    settings: ClockSettings
    age_kind: str
    gap_intercept: float
    gap_slope: float
    interval_years: float
    """The error that 90% of new donors stay within, over all ages."""
    metrics: dict[str, str | bool | int | float | None]
    trend: AgeTrend | None = None
    """Clocks of format 1 have only the straight line of `gap_intercept` and `gap_slope`."""
    look_limits: Limits = Field(default_factory=dict)
    feature_source: str | None = None
    """Of features from a folder of other tools' files: the encoder that those name, if any."""
    is_synthetic: bool | None = None
    """Clocks of format 1 do not say."""

    @property
    def verdict(self) -> Verdict:
        return judge(self.metrics, self.settings.permutations)[0]

    @property
    def verdict_reason(self) -> str:
        return judge(self.metrics, self.settings.permutations)[1]

    def interval(self, predicted: np.ndarray, further_error: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Of 90%."""
        if self.trend:
            return self.trend.interval(predicted, further_error)
        half_width = np.hypot(self.interval_years, further_error)
        return predicted - half_width, predicted + half_width


@dataclass(frozen=True)
class Clock:
    card: ClockCard
    model: Model
    training_range: TrainingRange

    def __repr__(self) -> str:
        card = self.card
        return (
            f"<Clock {self.version} of {card.tissue} ({card.verdict}), {len(card.feature_names):,} features>"
        )

    @cached_property
    def version(self) -> str:
        """Follows from the contents, so equal clocks have equal versions."""
        return _version(json.loads(self.card.model_dump_json()), _arrays(self))


def _version(card: dict, arrays: dict[str, np.ndarray]) -> str:
    return digest([card, {name: xxhash.xxh3_128_hexdigest(a.tobytes()) for name, a in arrays.items()}])[:12]


def _arrays(clock: Clock) -> dict[str, np.ndarray]:
    parts = {"model": clock.model, "range": clock.training_range}
    return {
        f"{prefix}.{name}": np.ascontiguousarray(array)
        for prefix, part in parts.items()
        for name, array in vars(part).items()
    }


def write_clock(clock: Clock, path: Path) -> None:
    header = {
        "card": json.loads(clock.card.model_dump_json()),
        "model": next(kind for kind, model in MODEL_KINDS.items() if isinstance(clock.model, model)),
        "version": clock.version,
    }
    write_model_file(path, "clock", header, _arrays(clock))


def load_clock(file: Path, label: object = None) -> Clock:
    """`label` is what errors call it, if not its path."""
    path = label or file
    if not Path(file).is_file():
        raise HistoError(f"There is no clock file {path}.")
    try:
        header, arrays = read_model_file(file, "clock")
        parts: dict[str, dict[str, np.ndarray]] = {"model": {}, "range": {}}
        for key, array in arrays.items():
            part, _, name = key.partition(".")
            parts[part][name] = array
        model = MODEL_KINDS[header["model"]](**parts["model"])
        clock = Clock(ClockCard.model_validate(header["card"]), model, TrainingRange(**parts["range"]))
        is_whole = _version(header["card"], _arrays(clock)) == header["version"]
    except SIGNS_OF_DAMAGE as error:
        raise HistoError(f"{path} is not a clock file, or is damaged.") from error
    if not is_whole:
        raise HistoError(f"{path} is damaged: its contents do not match its version. Copy it again.")
    # A card of an earlier format has gained defaults in loading, and is still the same clock.
    vars(clock)["version"] = header["version"]
    return clock


def clock_files(tissues: Iterable[str]) -> dict[str, str]:
    """By tissue."""
    return {tissue: f"clocks/{slug}.clock" for tissue, slug in tissue_slugs(tissues).items()}
