"""What an asset's page says about it. Dagster reads descriptions as Markdown, and users' names stay text."""

import re
from pathlib import PurePosixPath

from histo_assets.steps.step import STUDY, Step

_CODE_OR_MARKUP = re.compile(r"(`[\w.]+`)|([\\`*\[\]<>&~|#]|(?<![^\W_])_|_(?![^\W_]))")

_HOW_TO_READ = {
    "slide_mask": "A failed slide has its cause under `error`, and stops only itself.",
    "slide_tiles": "In the picture, tissue is blue, holes are orange and tiles are grey. "
    "Materialise one slide alone to see its picture here.",
    "features": "`n_dropped_tiles` lay on damaged pixels. `blurred_share` is reported, and drops nothing.",
    "slide_features": "`tissues` lists those with enough donors for a clock, and `notes` the others.",
    "slide_qc": "`statuses` counts the slides by status. Only those that are `ok` are used by clocks.",
    "clock": "Compare `mae_years` with `baseline_mae_years`, the error of guessing the mean age. "
    "`permutation_p` is the share of shuffled-age fits that do as well. "
    "`drift_years` is how far small errors in the features move a prediction.",
    "age_gaps": "A positive gap is older-looking. Use `gap_adj` in associations.",
    "blood_model": "Use it only if `beats_null` is true. `zero_mae_years` is the error of guessing no gap.",
    "warehouse": "Query it with `histo sql`.",
}
_MANUAL_PAGES = {
    "report": "report",
    "sources": "tables",
    "slides": "slides",
    "clocks": "clocks",
    "external": "scoring",
    "validation": "scoring",
    "models": "models",
    "fine_tuning": "models",
    "analyses": "analyses",
    "blood": "blood",
}


def as_text(words: str) -> str:
    """Markdown that shows these very words. Only a single `name` in backticks is left as code."""
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", " ".join(words.split()))


def describe(step: Step) -> str:
    reading = _HOW_TO_READ.get(step.name.split("/")[0])
    return "\n\n".join(filter(None, [as_text(step.description), reading]))


def whereabouts(step: Step) -> dict[str, str]:
    """Where its files and its table are, and where to read more."""
    stem = f"artifacts/{step.name}" if step.stem is None else step.stem
    files = f"{stem}*" if step.scope is STUDY else str(PurePosixPath(stem, f"<{step.scope.name}>.*"))
    page = _MANUAL_PAGES.get(step.name) or _MANUAL_PAGES.get(step.group, "studies")
    found = {
        "files": stem and files,
        "warehouse table": step.table,
        "manual": f"docs/{page}.md",
    }
    return {name: value for name, value in found.items() if value}
