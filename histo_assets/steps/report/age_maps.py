"""The report's age maps: of a few of each tissue's slides, and of external slides."""

from histo_assets.reports.document import Block, Figure, Section, Table
from histo_assets.steps.age_maps import AGE_MAPS
from histo_assets.steps.external.cohorts import study_cohorts
from histo_assets.steps.slide_features import tissue_names
from histo_assets.steps.workspace import Workspace

_EXTERNAL_SUFFIX, _EXTERNAL_MAPS, _EXTERNAL_PX = ".ages.png", 2, 1200
_READING = (
    "For each tissue, from the left: the slide that looks youngest for its donor's age, a typical one, and "
    "the one that looks oldest. Red tiles look older than the donor, and blue ones younger. Predicted ages "
    "are held out, but the maps use the final clock, which has seen these slides. One tile's age is far less "
    "certain than a slide's."
)


def age_map_section(workspace: Workspace) -> Section:
    return Section("Age maps", [_own_maps(workspace), *_external_maps(workspace)])


def _own_maps(workspace: Workspace) -> Block:
    if AGE_MAPS not in workspace.steps:
        return Block(
            text=["Age maps need each tile's features, and these clocks have one vector for each slide."]
        )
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


def _external_maps(workspace: Workspace) -> list[Block]:
    from PIL import Image

    from histo_assets.reports.age_strips import as_jpeg

    blocks = []
    for cohort in study_cohorts(workspace.study):
        step = workspace.steps[cohort.scoring_step]
        paths = [
            workspace.artifact(step, key).path(suffix)
            for key, stamp in sorted(workspace.stamps(step.name).items())
            for suffix in [suffix for suffix in stamp.sizes if suffix.endswith(_EXTERNAL_SUFFIX)][:1]
        ]
        figures = []
        for number, path in enumerate(paths[:_EXTERNAL_MAPS], 1):
            with Image.open(path) as picture:
                name = f"{AGE_MAPS}.cohort.{cohort.slug}.{number}.jpg"
                figures.append(Figure(name, as_jpeg(picture, _EXTERNAL_PX, 85), f"A slide of {cohort.name}."))
        if figures:
            text = (
                f"The first {len(figures)} of {len(paths):,} slides, under the cohort's first clock. "
                f"Here white is the slide's predicted age. All are in artifacts/{step.name}."
            )
            blocks.append(Block(f"Cohort {cohort.name}", [text], figures))
    return blocks
