"""What an asset's page says about it. Dagster reads descriptions as Markdown, and users' names stay text."""

import re
from pathlib import PurePosixPath

from histo_assets.engine.step import STUDY, Step

_CODE_OR_MARKUP = re.compile(r"(`[\w.]+`)|([\\`*\[\]<>&~|#]|(?<![^\W_])_|_(?![^\W_]))")


def as_text(words: str) -> str:
    """Markdown that shows these very words. Only a single `name` in backticks is left as code."""
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[2]}", " ".join(words.split()))


def describe(step: Step) -> str:
    readings = as_text(" ".join(shown.reading for shown in step.shown))
    return "\n\n".join(filter(None, [as_text(step.description), step.reading or readings]))


def whereabouts(step: Step) -> dict[str, str]:
    """Where its files and its table are, and where to read more."""
    stem = f"artifacts/{step.name}" if step.stem is None else step.stem
    files = f"{stem}*" if step.scope is STUDY else str(PurePosixPath(stem, f"<{step.scope.name}>.*"))
    found = {
        "files": stem and files,
        "warehouse table": step.table,
        "manual": f"docs/{step.manual}.md",
    }
    return {name: value for name, value in found.items() if value}
