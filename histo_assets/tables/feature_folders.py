"""A folder with a file of features for each slide, pooled into one matrix."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from histo_assets.environment import usable_cores
from histo_assets.errors import HistoError, SlideError, first_few
from histo_assets.recipe import Recipe
from histo_assets.store.features import SlideFeatures, details_table
from histo_assets.store.folders import search
from histo_assets.tables.spelling import slide_id_from
from histo_assets.tables.tile_files import FILE_SUFFIXES, open_tile_file

UNNAMED = "unnamed"

_MOST_READERS = 4
_CLAM_TWINS = ("h5_files", "pt_files")


@dataclass(frozen=True)
class _Pooled:
    mean: np.ndarray
    recipe: Recipe | None
    details: dict[str, Any]


def is_tile_file(path: Path) -> bool:
    return path.suffix.lower() in FILE_SUFFIXES


def feature_files(given: Path) -> dict[str, Path]:
    """By slide id. The folders `patches` of CLAM and TRIDENT hold only coordinates."""
    found = [given] if is_tile_file(given) else search(given, FILE_SUFFIXES)
    paths = [path for path in found if path.parent == given or path.parent.name != "patches"]
    files: dict[str, Path] = {}
    for path in sorted(paths, key=lambda path: FILE_SUFFIXES.index(path.suffix.lower())):
        first = files.setdefault(slide_id_from(path.stem).lower(), path)
        if _home(first) != _home(path):
            raise HistoError(
                f"{given} has features of {path.stem!r} twice, in {first.parent} and in {path.parent}. "
                "Give the folder of one encoder."
            )
    return dict(sorted((slide_id_from(path.stem), path) for path in files.values()))


def _home(path: Path) -> Path:
    return path.parent.parent if path.parent.name in _CLAM_TWINS else path.parent


def parts_of(path: Path) -> list[Path]:
    """The files whose sizes and times show whether a slide's features have changed."""
    return [path, *sorted(path.glob("tables/*/X/**"))] if path.is_dir() else [path]


def read_feature_folder(given: Path) -> SlideFeatures:
    """Or one slide's file. A file that cannot be read stops only itself."""
    if not (files := feature_files(given)):
        raise HistoError(f"There are no feature files in {given}: none ends in {', '.join(FILE_SUFFIXES)}.")
    return pool_files(files, given)


def pool_files(files: dict[str, Path], label: Path) -> SlideFeatures:
    with ThreadPoolExecutor(min(usable_cores(), _MOST_READERS)) as pool:
        read = tqdm(
            pool.map(_pool, files.values()), total=len(files), unit="slide", disable=None, leave=False
        )
        results = dict(zip(files, read, strict=True))
    failures = {slide: error for slide, error in results.items() if isinstance(error, SlideError)}
    pooled = {slide: result for slide, result in results.items() if isinstance(result, _Pooled)}
    causes = first_few([f"{slide} ({error})" for slide, error in failures.items()])
    if not pooled:
        raise (
            next(iter(failures.values()))
            if len(files) == 1
            else HistoError(f"No file in {label} could be read: {causes}")
        )
    _refuse_mixtures(pooled, label)
    values, recipe = np.stack([one.mean for one in pooled.values()]), next(iter(pooled.values())).recipe
    return SlideFeatures(
        details_table({slide: one.details for slide, one in pooled.items()}),
        values,
        recipe.feature_names if recipe else [f"f{at}" for at in range(values.shape[1])],
        recipe,
        (f"Feature files that could not be read: {len(failures):,} ({causes})",) * bool(failures),
        failures,
    )


def _pool(path: Path) -> _Pooled | SlideError:
    try:
        with open_tile_file(path) as file:
            foreign = {"n_tiles": file.n_tiles, "feature_source": file.encoder or UNNAMED}
            return _Pooled(file.mean(), file.recipe, file.details or foreign)
    except SlideError as error:
        return error


def _refuse_mixtures(pooled: dict[str, _Pooled], label: Path) -> None:
    def kind(one: _Pooled) -> object:
        return len(one.mean), one.details.get("feature_source"), one.recipe

    usual = Counter(map(kind, pooled.values())).most_common(1)[0][0]
    if odd := [slide for slide, one in pooled.items() if kind(one) != usual]:
        raise HistoError(
            f"In {label}, the features of {first_few(odd)} have another width or encoder than the "
            "rest. Move them."
        )
