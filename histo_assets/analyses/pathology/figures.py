"""Figures of age gaps against pathology and the burden of disease."""

from pathlib import Path

import polars as pl

from histo_assets.figures.effects import (
    FOREST_KEY,
    binned_means,
    effects_figure,
    forest,
    forest_height,
    interval,
    quintile_edges,
    short,
)
from histo_assets.verdicts import MARK, findings_first, holds


def draw_pathology(path: Path, effects: pl.DataFrame, gaps: pl.DataFrame, pathology: pl.DataFrame) -> None:
    ranked = findings_first(effects.sort("p"))
    shown = ranked.head(30).sort("effect_years", descending=True)
    height = forest_height(len(shown))
    with effects_figure(path, effects, 7.5, height + 2) as drawing:
        above, below = drawing.subfigures(2, height_ratios=[height, 2.2], squeeze=False).flat
        label = pl.format("{}: {} ({} cases)", "tissue", "category", "n_cases")
        forest(
            above.subplots(),
            shown,
            label,
            interval("years"),
            "Age gap, with the finding minus without (years)",
        )
        pairs = ranked.head(4).select("tissue", "category").rows()
        panels = below.subplots(1, len(pairs), sharey=True, squeeze=False)[0]
        for axes, (tissue, category) in zip(panels, pairs, strict=True):
            rows = gaps.filter(tissue=tissue).join(pathology, on="slide_id", how="semi")
            cases = pathology.filter(category=category)
            groups = [
                rows.join(cases, on="slide_id", how=how)["gap_adj"].to_numpy() for how in ("anti", "semi")
            ]
            axes.boxplot(groups, tick_labels=["absent", "present"], widths=0.6, flierprops={"markersize": 2})
            mark = "" if holds(rows).all() else f" {MARK}"
            axes.set_title(f"{short(tissue, 26)}{mark}\n{short(category, 26)}", fontsize=8)
        panels[0].set_ylabel("Age gap (years)")


def draw_burden(path: Path, effects: pl.DataFrame, donors: pl.DataFrame) -> None:
    """`donors` has each one's systemic gap, with a `value` for each `measure`."""
    units = {
        "pathology_rate": ("finding per slide", "Findings per slide"),
        "pathology_count": ("finding", "Findings in the body"),
        "comorbidity_count": ("disease", "Diseases"),
    }
    measures = effects.sort("measure", "tissue").partition_by("measure")
    tissues = effects.select("tissue").unique().sort("tissue")
    height, key = forest_height(len(tissues)), f"{FOREST_KEY} Below: donors in up to five bins."
    with effects_figure(path, effects, 2.6 + 2 * len(measures), height + 2, key) as drawing:
        grid = drawing.subplots(
            2, len(measures), sharey="row", squeeze=False, height_ratios=[height - 0.8, 1.4]
        )
        for (above, below), of_measure in zip(grid.T, measures, strict=True):
            unit, label = units[measure := of_measure["measure"][0]]
            rows = tissues.join(of_measure, on="tissue", how="left", maintain_order="left")
            forest(above, rows, pl.col("tissue"), interval("years"), f"Years of gap per\n{unit}")
            known = donors.filter(measure=measure).drop_nulls("value")
            binned_means(below, known, "value", "gap_adj", quintile_edges(known["value"]))
            below.set_xlabel(label)
        grid[1, 0].set_ylabel("Systemic age gap (years)")
