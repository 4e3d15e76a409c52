"""Limits and refusals that every format shares."""

from histo_assets.errors import SlideError, SlideStatus

MAX_SIDE_PX = 1_000_000
MAX_CORRUPT_SHARE = 0.05
"""A slide fails when more than this share of its tiles, or of its area, cannot be decoded."""


def check_dimensions(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PX:
        reason = f"it declares {width:,} x {height:,} pixels, and the limit is {MAX_SIDE_PX:,} a side"
        raise SlideError(SlideStatus.TOO_LARGE, reason)
    if min(width, height) < 1:
        raise SlideError(SlideStatus.CORRUPT, "it declares no pixels")


def truncated() -> SlideError:
    return SlideError(
        SlideStatus.TRUNCATED, "the file ends before its contents do; copy or download it again"
    )


def not_brightfield(evidence: str) -> SlideError:
    reason = f"{evidence}, as in fluorescence; only colour brightfield scans can be used"
    return SlideError(SlideStatus.NOT_BRIGHTFIELD, reason)
