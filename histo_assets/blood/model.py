"""A fitted blood model and its file: safetensors arrays with a JSON header. No pickle, no donor's data."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from pydantic import ConfigDict

from histo_assets.blood.regression import Transform
from histo_assets.blood.settings import FitSettings
from histo_assets.errors import HistoError
from histo_assets.settings import Settings
from histo_assets.store.model_files import SIGNS_OF_DAMAGE, read_model_file, write_model_file

SUFFIX = ".blood"


class BloodCard(Settings):
    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    tissue: str
    genes: list[str]
    ensembl_ids: list[list[str]]
    intercept: float
    max_other_reads: float
    """The most reads outside the model's genes, for each read within them, that count towards depth."""
    beats_null: bool
    age_kind: str
    settings: FitSettings
    metrics: dict[str, str | bool | int | float | None]


@dataclass(frozen=True)
class BloodModel:
    card: BloodCard
    transform: Transform
    weights: np.ndarray
    """Years for each SD of a gene."""
    read_share: np.ndarray
    """Each gene's mean share of a training library."""


def write_model(model: BloodModel, path: Path) -> None:
    header = {"card": json.loads(model.card.model_dump_json())}
    arrays = asdict(model.transform) | {"weights": model.weights, "read_share": model.read_share}
    write_model_file(path, "blood_model", header, arrays)


def load_model(path: Path) -> BloodModel:
    damaged = HistoError(f"{path} is not a blood model, or is damaged.")
    try:
        header, arrays = read_model_file(path, "blood_model")
        card, mean_age = BloodCard.model_validate(header["card"]), arrays.pop("mean_age")
        if any(
            array.shape != (len(card.genes),) or not np.isfinite(array).all() for array in arrays.values()
        ):
            raise damaged
        weights, read_share = arrays.pop("weights"), arrays.pop("read_share")
        return BloodModel(card, Transform(**arrays, mean_age=mean_age), weights, read_share)
    except SIGNS_OF_DAMAGE as error:
        raise damaged from error


def load_models(path: Path) -> list[BloodModel]:
    """One model file, or all those in a folder."""
    files = [path] if path.is_file() else sorted(path.glob(f"[!.]*{SUFFIX}"))
    if not files:
        raise HistoError(f"There are no {SUFFIX} files in {path}. A study has them in results/blood/models.")
    models = [load_model(file) for file in files]
    if len({model.card.tissue for model in models}) < len(models):
        raise HistoError(f"{path} has two models of one tissue. Keep one.")
    return models
