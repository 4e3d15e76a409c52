"""A few of a cohort's age maps, for the report."""

from histo_assets.age_maps.steps.report import AGE_MAPS, TITLE
from histo_assets.engine.workspace import Workspace
from histo_assets.external_cohorts.steps.cohorts import Cohort
from histo_assets.figures.document import Block, Figure, Opening, Section

_EXTERNAL_SUFFIX, _EXTERNAL_MAPS, _EXTERNAL_PX = ".ages.png", 2, 1200


def cohort_maps(cohort: Cohort, workspace: Workspace, *, is_shareable: bool) -> Opening:
    from PIL import Image

    from histo_assets.age_maps.strips import as_jpeg

    step = workspace.steps[cohort.scoring_step]
    paths = [
        workspace.artifact(step, key).path(suffix)
        for key, stamp in sorted(workspace.stamps(step.name).items())
        for suffix in [suffix for suffix in stamp.sizes if suffix.endswith(_EXTERNAL_SUFFIX)][:1]
    ]
    if is_shareable or not paths:
        return Opening()
    figures = []
    for number, path in enumerate(paths[:_EXTERNAL_MAPS], 1):
        with Image.open(path) as picture:
            name = f"{AGE_MAPS}.cohort.{cohort.slug}.{number}.jpg"
            figures.append(Figure(name, as_jpeg(picture, _EXTERNAL_PX, 85), f"A slide of {cohort.name}."))
    text = (
        f"The first {len(figures)} of {len(paths):,} slides, under the cohort's first clock. "
        f"Here white is the slide's predicted age. All are in artifacts/{step.name}."
    )
    return Opening([Section(TITLE, [Block(f"Cohort {cohort.name}", [text], figures)])])
