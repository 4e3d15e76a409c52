"""A fitted model's file: safetensors arrays with a versioned JSON header. Nothing is pickled."""

import json
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from histo_assets.store.formats import check_version, format_stamp

SIGNS_OF_DAMAGE = (SafetensorError, ValidationError, json.JSONDecodeError, KeyError, TypeError)
"""What reading such a file, or building a model from it, raises when it is not one or is damaged."""

_HEADER_KEY = "histo_assets"


def write_model_file(path: Path, kind: str, header: dict, arrays: dict[str, np.ndarray]) -> None:
    path.write_bytes(save(arrays, {_HEADER_KEY: json.dumps(format_stamp(kind) | header)}))


def read_model_file(path: Path, kind: str) -> tuple[dict, dict[str, np.ndarray]]:
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[_HEADER_KEY])
        check_version(kind, header["format_version"], path)
        return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
