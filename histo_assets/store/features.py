"""Slide x feature matrices, and their h5ad files."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from histo_assets.errors import SlideError
from histo_assets.recipe import Recipe
from histo_assets.store.formats import check_version, format_stamp

if TYPE_CHECKING:
    from anndata import AnnData

UNS_KEY = "histo_assets"


@dataclass(frozen=True)
class SlideFeatures:
    obs: pl.DataFrame
    """One row per slide: `slide_id`, and whatever else is known, such as `n_tiles`."""
    values: np.ndarray
    names: list[str]
    recipe: Recipe | None = None
    """None for features that were made elsewhere."""
    notes: tuple[str, ...] = ()
    """What their files hold that was not taken as a feature."""
    failures: Mapping[str, SlideError] = field(default_factory=dict)
    """By slide, the files of a folder that could not be read."""

    @property
    def source(self) -> str | None:
        """For features from a folder of another tool's files: the encoder that those name."""
        return self.obs["feature_source"].first() if "feature_source" in self.obs.columns else None  # type: ignore[return-value]

    @property
    def is_synthetic(self) -> bool:
        """Whether any slide's header says that it was drawn."""
        return (
            "is_synthetic" in self.obs.columns
            and self.obs["is_synthetic"].cast(pl.String).str.to_lowercase().eq("true").any()
        )

    @property
    def slide_ids(self) -> list[str]:
        return self.obs["slide_id"].to_list()

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {slide_id: row for row, slide_id in enumerate(self.slide_ids)}

    def take(self, slide_ids: Sequence[str]) -> SlideFeatures:
        rows = self.rows_of(slide_ids)
        return replace(self, obs=self.obs[rows], values=self.values[rows])

    def rows_of(self, slide_ids: Iterable[str]) -> np.ndarray:
        return np.array([self._rows[slide_id] for slide_id in slide_ids], dtype=np.int64)


def details_table(details: Mapping[str, Mapping[str, object]]) -> pl.DataFrame:
    """An `obs` from each slide's details, without those that no slide has."""
    obs = pl.DataFrame([{"slide_id": name, **own} for name, own in details.items()], infer_schema_length=None)
    return obs.drop(column.name for column in obs if not column.count())


def write_h5ad(features: SlideFeatures, path: Path) -> None:
    write_anndata(to_anndata(features), path)


def write_anndata(data: AnnData, path: Path) -> None:
    """Through memory: on a full disk, HDF5 fails in its clean-ups, where errors cannot be caught."""
    import anndata
    import h5py

    data.strings_to_categoricals()
    with h5py.File(content := io.BytesIO(), "w") as file:
        anndata.io.write_elem(file, "/", data)
    path.write_bytes(content.getbuffer())


def to_anndata(features: SlideFeatures) -> AnnData:
    import anndata
    import pandas as pd

    stamp = format_stamp("slide_features")
    if features.recipe:
        stamp["recipe"] = features.recipe.model_dump_json()
    obs = features.obs.to_pandas().set_index("slide_id")
    return anndata.AnnData(
        features.values,
        # AnnData can store missing text only as a category.
        obs=obs.astype(dict.fromkeys(obs.select_dtypes(["object", "string"]), "category")),
        var=pd.DataFrame(index=pd.Index(features.names, dtype=object)),
        uns={UNS_KEY: stamp},
    )


def read_h5ad(path: Path) -> SlideFeatures:
    """Read any h5ad file whose `obs` is indexed by slide id."""
    return from_anndata(read_anndata(path), path)


def read_anndata(path: Path) -> AnnData:
    import anndata

    # Given a path, HDF5 would ask for a lock, which a notebook may hold.
    with path.open("rb") as file:
        return anndata.read_h5ad(file)


def from_anndata(data: AnnData, path: Path) -> SlideFeatures:
    """`path` names the data in errors."""
    recipe = None
    if stamp := data.uns.get(UNS_KEY):
        check_version("slide_features", stamp["format_version"], path)
        recipe = Recipe.model_validate_json(stamp["recipe"]) if "recipe" in stamp else None
    obs = data.obs.drop(columns="slide_id", errors="ignore").rename_axis("slide_id").reset_index()
    table = pl.from_pandas(
        obs.astype(dict.fromkeys(obs.select_dtypes(["object", "string", "category"]), "string"))
    )
    return SlideFeatures(table, data.to_df().to_numpy(), list(data.var_names), recipe)
