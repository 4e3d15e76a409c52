"""Term effects, and the agreement between text models."""

from pathlib import Path
from textwrap import shorten

import numpy as np
import polars as pl

from histo_assets.age_kinds import age_caveat, age_kind_of
from histo_assets.figures.effects import SIGNIFICANT_Q
from histo_assets.figures.style import DIVERGING, GREY, PALETTE, figure

_EFFECT = "effect_sd_per_decade"
_PREDICTORS = {"age": "age", "gap_adj": "age gap"}
_NAMED, _HEATMAP_TERMS = 5, 40


def _label(term: str) -> str:
    return shorten(term, 40, placeholder="...")


def draw_volcanoes(effects: pl.DataFrame, path: Path) -> None:
    n_models = effects["model"].n_unique()
    note = f"Orange: q < {SIGNIFICANT_Q}. {age_caveat(effects['age_kind'][0]) or ''}"
    with figure(path, 8, 0.6 + 2.8 * n_models, note) as drawing:
        parts = effects.partition_by("model", "predictor", as_dict=True).items()
        for axes, ((model, predictor), part) in zip(drawing.subplots(n_models, 2).flat, parts, strict=True):
            tested = part.drop_nulls("p").sort("p").with_columns(height=-pl.col("p").clip(1e-300).log10())
            axes.scatter(
                tested[_EFFECT],
                tested["height"],
                10,
                [PALETTE[1] if q < SIGNIFICANT_Q else GREY for q in tested["q"]],
            )
            named = tested.filter(pl.col("q") < SIGNIFICANT_Q).head(_NAMED).select("term", _EFFECT, "height")
            for rank, (term, *point) in enumerate(named.rows()):
                line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "relpos": (0, 0.5)}
                place = (1.03, 0.95 - 0.09 * rank)
                axes.annotate(
                    _label(term), point, place, textcoords="axes fraction", arrowprops=line, fontsize=7
                )
            axes.set(
                title=model,
                xlabel=f"SD per decade of {_PREDICTORS[str(predictor)]}",
                ylabel="Certainty (\u2212log\u2081\u2080 p)",
            )
        drawing.suptitle(effects["tissue"][0])


def draw_heatmap(effects: pl.DataFrame, path: Path) -> None:
    """One model and one predictor: the terms with the least p in any tissue."""
    ranked = effects.group_by("term").agg(pl.col("p").min(), pl.col(_EFFECT).mean())
    terms = ranked.sort("p", "term", nulls_last=True).head(_HEATMAP_TERMS).sort(_EFFECT, "term")["term"]
    tissues = effects["tissue"].unique().sort()
    cells = terms.to_frame().join(tissues.to_frame(), how="cross", maintain_order="left_right")
    cells = cells.join(effects, on=("term", "tissue"), how="left", maintain_order="left")
    values, q = (cells[name].to_numpy().reshape(len(terms), -1) for name in (_EFFECT, "q"))
    limit = np.nanmax(np.abs(values), initial=0.01)
    note = f"Dots: q < {SIGNIFICANT_Q}. {age_caveat(age_kind_of(effects)) or ''}"
    with figure(path, 4.5 + 0.18 * len(tissues), 3.2 + 0.15 * len(terms), note) as drawing:
        axes = drawing.subplots()
        image = axes.imshow(values, DIVERGING, vmin=-limit, vmax=limit, aspect="auto")
        axes.plot(*np.nonzero(q < SIGNIFICANT_Q)[::-1], "k.", markersize=3)
        axes.set_xticks(range(len(tissues)), tissues, rotation=90)
        axes.set_yticks(range(len(terms)), map(_label, terms))
        axes.set_title(effects["model"][0])
        drawing.colorbar(image, label=f"SD per decade of {_PREDICTORS[effects['predictor'][0]]}", shrink=0.6)


def draw_agreement(agreement: pl.DataFrame, causes: pl.DataFrame, models: list[str], path: Path) -> None:
    causes = causes.drop_nulls("effect").sort("effect")
    named = pl.col("property").str.replace("first", models[0]).str.replace("second", models[1])
    labels = causes.select(named.str.replace("^n_", "").str.replace_all("_", " "))["property"]
    with figure(
        path, 8, 3.4, "Bars are 95% intervals, from one regression on all the properties."
    ) as drawing:
        spread, effects = drawing.subplots(1, 2)
        spread.hist(agreement["r"].drop_nulls().clip(-1, 1), np.linspace(-1, 1, 41))
        spread.set(xlabel=f"Pearson r between {models[0]} and {models[1]}, across slides", ylabel="Terms")
        effects.hlines(range(len(causes)), causes["low"], causes["high"])
        effects.plot(causes["effect"], range(len(causes)), "o")
        effects.axvline(0, color=GREY, linewidth=0.6)
        effects.set_yticks(range(len(causes)), labels)
        effects.set_xlabel("Change in r per SD of the property")
        for axes in (spread, effects):
            axes.locator_params("x", nbins=5)
