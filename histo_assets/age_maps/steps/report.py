"""The report's age maps, of a few of each tissue's slides."""

from histo_assets.clocks.steps.features import tissue_names
from histo_assets.engine.workspace import Workspace
from histo_assets.figures.document import Block, Figure, Opening, Section, Table

AGE_MAPS, TITLE = "age_maps", "Age maps"
_READING = (
    "For each tissue, from the left: the slide that looks youngest for its donor's age, a typical one, and "
    "the one that looks oldest. Red tiles look older than the donor, and blue ones younger. Each map is "
    "by the model that held its donor out, so its tiles average to the predicted age. One tile's age is far "
    "less certain than a slide's."
)


def age_map_part(workspace: Workspace, *, is_shareable: bool) -> Opening:
    return Opening([] if is_shareable else [Section(TITLE, [_maps(workspace)])])


def _maps(workspace: Workspace) -> Block:
    names, files = tissue_names(workspace), workspace.files(AGE_MAPS, ".svg")
    drawn = [key for key, stamp in workspace.stamps(AGE_MAPS).items() if ".svg" in stamp.sizes]
    text = [_READING] if drawn else [] if files else ["No age map is ready."]
    if others := [names[key] for key in files if key not in drawn]:
        text.append(f"Age maps need a linear clock, so there are none for: {', '.join(others)}.")
    figures = [
        Figure(f"{AGE_MAPS}.{key}.svg", files[key].read_bytes(), f"Age maps of {names[key]}.")
        for key in drawn
    ]
    table = Table(AGE_MAPS, workspace.read_table(AGE_MAPS), n_shown=0, note="These slides' ages:")
    return Block("", text, figures, [table] if drawn else [])
