"""The version of each stored format. docs/formats.md describes them."""

import tomllib
from pathlib import Path
from typing import Any

from histo_assets.errors import HistoError

VERSIONS = {
    "study": 1,
    "stamp": 2,
    "mask": 1,
    "thumbnail": 1,
    "tiles": 1,
    "tile_features": 1,
    "slide_features": 1,
    "clock": 2,
    "warehouse": 2,
    "scores": 2,
    "blood_model": 1,
    "encoder": 1,
    "checkpoint": 1,
    "outputs": 1,
    "slides_in_use": 1,
}


def format_stamp(kind: str) -> dict[str, str | int]:
    return {"format": f"histo-assets/{kind}", "format_version": VERSIONS[kind]}


def check_version(kind: str, version: object, path: Path) -> None:
    if version not in range(1, VERSIONS[kind] + 1):
        raise HistoError(
            f"{path} is in {kind} format {version}, and this release reads up to format {VERSIONS[kind]}. "
            "Upgrade Histo Assets."
        )


def read_toml(kind: str, path: Path) -> dict[str, Any]:
    """A file that users write, and may leave the version out of."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise HistoError(f"{path}: {error}") from None
    check_version(kind, values.pop("format_version", 1), path)
    return values
