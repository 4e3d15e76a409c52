"""A fitted clock and its file: safetensors arrays with a JSON header. No pickle, no donor's data."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from histo_assets.clocks.covariates import Levels
from histo_assets.clocks.ridge import LinearModel
from histo_assets.clocks.settings import ClockSettings
from histo_assets.errors import HistoError
from histo_assets.recipe import Recipe
from histo_assets.settings import Settings
from histo_assets.store.formats import check_version, format_stamp

_HEADER_KEY = "histo_assets"


class ClockCard(Settings):
    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    tissue: str
    recipe: Recipe | None
    """None for a clock fitted on features made elsewhere, which cannot score slides."""
    feature_names: list[str]
    covariate_levels: Levels
    settings: ClockSettings
    age_kind: str
    gap_intercept: float
    gap_slope: float
    interval_years: float
    """Half the width of the 90% prediction interval."""
    metrics: dict[str, str | bool | int | float | None]


@dataclass(frozen=True)
class Clock:
    card: ClockCard
    model: LinearModel


def write_clock(clock: Clock, path: Path) -> None:
    header = format_stamp("clock") | {"card": json.loads(clock.card.model_dump_json())}
    arrays = {name: np.ascontiguousarray(array) for name, array in asdict(clock.model).items()}
    path.write_bytes(save(arrays, {_HEADER_KEY: json.dumps(header)}))


def load_clock(path: Path | str) -> Clock:
    path = Path(path)
    if not path.is_file():
        raise HistoError(f"There is no clock file {path}.")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_HEADER_KEY])
            check_version("clock", header["format_version"], path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return Clock(ClockCard.model_validate(header["card"]), LinearModel(**arrays))
    except (SafetensorError, ValidationError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise HistoError(f"{path} is not a clock file, or is damaged.") from error
