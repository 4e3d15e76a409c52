"""How well the clocks tell age."""

import polars as pl

from histo_assets.age_kinds import years
from histo_assets.clocks.figures import PANELS_PER_FIGURE, draw_accuracy, draw_predictions
from histo_assets.engine.workspace import Workspace
from histo_assets.figures.cells import counted, in_words
from histo_assets.figures.document import Block, Figure, Opening, Section, Table
from histo_assets.figures.small_cells import MIN_DONORS, age_group_means
from histo_assets.verdicts import holds

_COLUMNS = (
    *("tissue", "verdict", "n_slides", "mae_years", "baseline_mae_years", "covariate_mae_years"),
    *("r2", "permutation_p", "drift_years"),
)
_OF_BATCHES = ("batch_mae_years", "within_batch_mae_years", "new_batch_mae_years")
_SHARED = (
    *_COLUMNS,
    "n_donors",
    "pearson_r",
    "^(mae_years|r2)_(low|high)$",
    "regressor",
    "age_kind",
    "verdict_reason",
    *_OF_BATCHES,
)
_NOTE = (
    "MAE is the mean absolute error; brackets are 95% intervals. p is against shuffled ages. "
    "Drift is how far predictions move when each feature's gain is off by about 1%."
)


def accuracy_part(workspace: Workspace, *, is_shareable: bool) -> Opening:
    metrics, numbers = workspace.read_table("clock"), {}
    if len(metrics):
        error, guess = metrics.select("mae_years", "baseline_mae_years").median().row(0)
        is_one = len(metrics) == 1
        numbers = {
            "Tissue clock" if is_one else "Tissue clocks": f"{len(metrics):,}",
            "Its error" if is_one else "Median error of the clocks": f"{years(error)} years",
            "Of guessing the mean": f"{years(guess)} years",
        }
    sections = _sections(metrics, workspace.read_table("age_gaps"), is_shareable=is_shareable)
    if doubted := metrics.filter(~holds(metrics))["tissue"].to_list():
        words = (
            f"These have no signal or are confounded: {in_words(doubted)}. Nothing from them is a finding."
        )
        return Opening(sections, numbers, {"Clocks that do not hold": words})
    return Opening(sections, numbers)


def _sections(metrics: pl.DataFrame, gaps: pl.DataFrame, *, is_shareable: bool) -> list[Section]:
    if metrics.is_empty():
        return [Section("Accuracy", [Block(text=["No tissue has an up-to-date clock yet."])])]
    metrics = metrics.sort("mae_years", "tissue")
    if is_shareable:
        metrics = metrics.filter(pl.col("n_donors") >= MIN_DONORS).select(_SHARED)
    n_better = (metrics["mae_years"] < metrics["baseline_mae_years"]).sum()
    text = (
        "Each slide's age is predicted by a clock that never saw its donor, and compared with guessing the "
        f"mean age. The clock has the lower error in {n_better} of {counted(len(metrics), 'tissue')}."
    )
    if len(p := metrics["permutation_p"].drop_nulls()):
        text += f" It beats clocks fitted to shuffled ages, at p < 0.05, in {(p < 0.05).sum()} of {len(p)}."
    figure = Figure.drawn("accuracy", "Each tissue's error, against guessing.", draw_accuracy, metrics)
    table = Table("accuracy", metrics, _COLUMNS, n_shown=None, note=_NOTE)
    doubts = metrics.filter(pl.col("verdict") != "usable").rows(named=True)
    bullets = ["{tissue} is {verdict}. {verdict_reason}".format(**row) for row in doubts]
    blocks = [Block("", [text], [figure], [table], bullets)]
    if len(batched := metrics.drop_nulls("batch_mae_years").select("tissue", "mae_years", *_OF_BATCHES)):
        words = "A clock that reads tissue errs less than the batch alone, also on a batch it never saw."
        blocks.append(Block("Batches", [words], tables=[Table("batches", batched, n_shown=None)]))
    sections = [Section("Accuracy", blocks)]
    if len(metrics := metrics.join(gaps, on="tissue", how="semi").sort("tissue")):
        block = _groups(gaps, metrics) if is_shareable else _slides(gaps, metrics)
        sections.append(Section("Predicted against true age", [block]))
    return sections


def _slides(gaps: pl.DataFrame, metrics: pl.DataFrame) -> Block:
    text = (
        "Each point is a held-out slide, and one above the dotted line looks older than its donor. "
        "Any clock pulls predictions towards the mean age, so the analyses use gaps with that trend removed."
    )
    caption = "Predicted against true age."
    if (gaps["age_kind"] == "bracket_midpoint").any():
        caption += " Bracket midpoints are spread sideways by up to 3 years, to be seen."
    table = Table("age_gaps", gaps, n_shown=0, note="Every slide's prediction and gap:")
    return Block("", [text], _figures(gaps, metrics, caption), [table])


def _groups(gaps: pl.DataFrame, metrics: pl.DataFrame) -> Block:
    text = (
        f"Each point is the mean of a group of at least {MIN_DONORS} held-out donors of like age, with the "
        "SD of their predictions. A perfect clock would follow the dotted line."
    )
    means = age_group_means(gaps)
    table = Table("age_groups", means, n_shown=0, note="The groups' means:")
    return Block("", [text], _figures(means, metrics, "Predicted against true age, in groups."), [table])


def _figures(points: pl.DataFrame, metrics: pl.DataFrame, caption: str) -> list[Figure]:
    """Few enough panels in each to print on one page."""
    return [
        Figure.drawn(f"predicted_age.{number}", caption, draw_predictions, points, part)
        for number, part in enumerate(metrics.iter_slices(PANELS_PER_FIGURE), 1)
    ]
