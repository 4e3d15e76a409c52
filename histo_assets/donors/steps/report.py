"""Who is in the study."""

import polars as pl

from histo_assets.age_kinds import age_caveat, age_kind_of, age_step
from histo_assets.donors.figures import draw_ages
from histo_assets.engine.workspace import Workspace
from histo_assets.errors import SlideStatus
from histo_assets.figures.cells import counted
from histo_assets.figures.document import Block, Figure, Opening, Section, Table
from histo_assets.figures.small_cells import MIN_DONORS, age_bands, band_label, band_start

IS_USABLE = pl.col("status") == SlideStatus.OK.value

_TITLE = "Cohort"
_SLIDES = pl.Schema(
    dict.fromkeys(("slide_id", "donor_id", "tissue", "sex", "age_kind"), pl.String) | {"age": pl.Float64}
)
_N_DONORS = pl.col("donor_id").drop_nulls().n_unique()


def listed_slides(workspace: Workspace) -> pl.DataFrame:
    """Each row of the metadata, with its status if that is known."""
    slides = (
        workspace.read_table("slides").select(*_SLIDES) if workspace.stamps("slides") else _SLIDES.to_frame()
    )
    statuses = workspace.read_table("slide_qc").select("slide_id", "status")
    return slides.join(statuses, on="slide_id", how="left", maintain_order="left")


def countable_slides(slides: pl.DataFrame) -> pl.DataFrame:
    """Those that a shareable report counts. The rest are in no total, so no difference gives them away."""
    return slides.filter(IS_USABLE).filter(_N_DONORS.over("tissue") >= MIN_DONORS)


def cohort_part(workspace: Workspace, *, is_shareable: bool) -> Opening:
    slides = listed_slides(workspace)
    used = countable_slides(slides) if is_shareable else slides.filter(IS_USABLE)
    numbers = {"Usable slides": f"{len(used):,}", "Donors": f"{used['donor_id'].n_unique():,}"}
    caveat = age_caveat(age_kind_of(used if len(used) or is_shareable else slides))
    return Opening(
        [_shareable_section(used) if is_shareable else _section(slides)],
        numbers if len(used) else {},
        {"Approximate ages": f"{caveat} Errors and gaps include that uncertainty."} if caveat else {},
    )


def _section(slides: pl.DataFrame) -> Section:
    if slides.is_empty():
        return Section(_TITLE, [Block(text=["The study's tables are unread or out of date."])])
    usable = slides.filter(IS_USABLE)
    extremes = {0: "None is usable yet.", len(slides): "All are usable."}
    some = f"Usable, with features and an age and not excluded: {_size(usable)}."
    text = f"The metadata lists {_size(slides)}. {extremes.get(len(usable), some)}"
    tissues = slides.group_by("tissue").agg(
        n_slides=pl.len(),
        n_usable=IS_USABLE.sum(),
        n_donors=_N_DONORS,
        female_share=(pl.col("sex") == "female").filter(pl.col("donor_id").is_first_distinct()).mean(),
        median_age_years=pl.col("age").filter(pl.col("donor_id").is_first_distinct()).median(),
        youngest_years=pl.col("age").min(),
        oldest_years=pl.col("age").max(),
    )
    tissues = tissues.sort(pl.col("n_usable") == 0, "tissue")
    n_shown = usable["tissue"].n_unique() or None
    note = "All listed slides and their donors, with the tissues that have usable slides first."
    tables = [Table("cohort", tissues, n_shown=n_shown, note=note)]
    donors = (usable if len(usable) else slides).unique("donor_id").drop_nulls("age")
    bands = donors.group_by(start=band_start(donors["age"]), sex=pl.col("sex").fill_null("unknown")).len(
        "n_donors"
    )
    step = age_step(donors["age"])
    label = pl.col("start").map_elements(lambda start: band_label(start, start + step), pl.String)
    bands = bands.sort("start", "sex").select(label.alias("age_band"), "sex", "n_donors")
    figures = []
    if len(bands):
        caption = f"Donors{' of usable slides' if len(usable) else ''}, by age and sex."
        figures.append(Figure.drawn("donor_ages", caption, draw_ages, bands))
        tables.append(Table("donor_ages", bands, n_shown=0, note="The figure's counts:"))
    return Section(_TITLE, [Block("", [text], figures, tables)])


def _shareable_section(slides: pl.DataFrame) -> Section:
    """`slides` are the countable ones. Tissue, age and sex are not crossed: such cells can be small."""
    if slides.is_empty():
        return Section(_TITLE, [Block(text=[f"No tissue has usable slides of {MIN_DONORS} donors yet."])])
    donors = slides.unique("donor_id")
    text = f"Counting only usable slides, in tissues with at least {MIN_DONORS} donors: {_size(slides)}."
    sexes = donors.group_by(pl.col("sex").fill_null("of unknown sex")).len().sort("sex").rows()
    if len(sexes) > 1 and all(count >= MIN_DONORS for _, count in sexes):
        text += f" Of the donors, {', '.join(f'{count:,} are {sex}' for sex, count in sexes)}."
    tissues = slides.group_by("tissue").agg(n_slides=pl.len(), n_donors=_N_DONORS).sort("tissue")
    bands = age_bands(donors["age"])
    tables = [
        Table("cohort", tissues, n_shown=None),
        Table("donor_ages", bands, n_shown=0, note="The figure's counts:"),
    ]
    figure = Figure.drawn("donor_ages", "Donors by age. Thin bands are joined.", draw_ages, bands)
    return Section(_TITLE, [Block("", [text], [figure], tables)])


def _size(slides: pl.DataFrame) -> str:
    counts = (len(slides), slides["donor_id"].n_unique(), slides["tissue"].n_unique())
    return "{} of {} in {}".format(*map(counted, counts, ("slide", "donor", "tissue"), strict=True))
