"""Several feature files as one matrix: more slides, more columns, or both."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from histo_assets.errors import HistoError, first_few
from histo_assets.store.features import SlideFeatures
from histo_assets.tables.features import read_features
from histo_assets.tables.matching import respell


def read_feature_files(paths: Sequence[Path]) -> SlideFeatures:
    """Files with the same columns add slides. Files with the same slides add columns."""
    blocks: list[SlideFeatures] = []
    for path in dict.fromkeys(paths):
        features = read_features(path)
        for at, block in enumerate(blocks):
            if longer := _below(block, features, path):
                blocks[at] = longer
                break
        else:
            blocks.append(features)
    return blocks[0] if len(blocks) == 1 else _side_by_side(blocks, paths)


def _below(upper: SlideFeatures, lower: SlideFeatures, path: Path) -> SlideFeatures | None:
    """None if `lower` has other columns, or other values for most of the same slides."""
    if set(upper.names) != set(lower.names):
        return None
    columns = {name: column for column, name in enumerate(lower.names)}
    lower = replace(
        respell(lower, upper.obs), values=lower.values[:, [columns[name] for name in upper.names]]
    )
    shared = sorted(set(upper.slide_ids).intersection(lower.slide_ids))
    is_equal = np.isclose(upper.take(shared).values, lower.take(shared).values, atol=0).all(axis=1)
    if unequal := [slide for slide, equal in zip(shared, is_equal, strict=True) if not equal]:
        if 2 * len(unequal) > min(len(upper.obs), len(lower.obs)):
            return None
        raise HistoError(f"{path} and an earlier file differ in their features of {first_few(unequal)}.")
    if (upper.recipe, upper.source) != (lower.recipe, lower.source):
        raise HistoError(f"The features in {path} were made another way than those of an earlier file.")
    new = lower.take(sorted(set(lower.slide_ids).difference(shared)))
    repeats = [f"In two feature files, and used once: {len(shared):,} ({first_few(shared)})"] * bool(shared)
    return replace(
        upper,
        obs=pl.concat([upper.obs, new.obs], how="diagonal_relaxed"),
        values=np.vstack([upper.values, new.values]),
        notes=(*upper.notes, *lower.notes, *repeats),
        failures={**upper.failures, **lower.failures},
    )


def _side_by_side(blocks: list[SlideFeatures], paths: Sequence[Path]) -> SlideFeatures:
    """A name that an earlier file has too gets its file's place in front: `2:f0`."""
    blocks = [respell(block, blocks[0].obs) for block in blocks]
    slides = [set(block.slide_ids) for block in blocks]
    shared = sorted(set.intersection(*slides))
    if 2 * len(shared) <= min(map(len, slides)):
        raise HistoError(
            f"{first_few([*map(str, paths)])} have neither the same columns nor mostly the same slides, "
            "so they make no one table. Give each a study of its own."
        )
    names: dict[str, None] = {}
    for place, block in enumerate(blocks, start=1):
        names |= dict.fromkeys([f"{place}:{name}" if name in names else name for name in block.names])
    notes = [note for block in blocks for note in block.notes]
    notes.append(f"The feature files are joined side by side, into {len(names):,} columns.")
    if partial := sorted(set.union(*slides).difference(shared)):
        notes.append(f"Left out, as not every feature file has them: {len(partial):,} ({first_few(partial)})")
    parts = [block.take(shared) for block in blocks]
    obs = parts[0].obs.drop("feature_source", strict=False)
    return SlideFeatures(obs, np.hstack([p.values for p in parts]), list(names), notes=tuple(notes))
