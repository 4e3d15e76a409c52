"""One look for every figure."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The Okabe-Ito palette and these two maps stay distinct for colour-blind readers.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442", "#000000")
GREY = "#6e6e6e"
DIVERGING, SEQUENTIAL = "RdBu_r", "viridis"
ONE_FOR_EACH = "_figures/"
"""Starts the suffixes of figures that may be hundreds, and so are shown on no page."""

_NOTE_LETTERS_PER_INCH = 18
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.06,
    "legend.frameon": False,
    "savefig.dpi": 200,
    # A dollar sign in a user's label is not mathematics.
    "text.parse_math": False,
    # Equal figures make equal files.
    "svg.hashsalt": "histo-assets",
}


@contextmanager
def figure(path: Path | BinaryIO, width: float, height: float, note: str | None = None) -> Iterator[Figure]:
    """Draw on the figure, which is then saved as SVG, or as PNG where the path says so.

    Sizes are in inches; `note` is a footnote.
    """
    import matplotlib as mpl
    from cycler import cycler
    from matplotlib.figure import Figure

    with mpl.rc_context(_STYLE | {"axes.prop_cycle": cycler(color=PALETTE)}):
        drawing = Figure(figsize=(width, height), layout="constrained")
        yield drawing
        if note:
            lines = (textwrap.fill(line, int(_NOTE_LETTERS_PER_INCH * width)) for line in note.splitlines())
            drawing.supxlabel("\n".join(lines), fontsize=7, color=GREY)
        if isinstance(path, Path) and path.suffix != ".svg":
            drawing.savefig(path)
        else:
            drawing.savefig(path, format="svg", metadata={"Date": None})


def clipped(name: str, width: int = 42) -> str:
    """The middle goes, since long names often differ only at their ends."""
    return name if len(name) <= width else f"{name[: width // 2]}\u2026{name[1 - width // 2 :]}"
