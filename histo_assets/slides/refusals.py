"""Limits and refusals that every format shares."""

from histo_assets.errors import SlideError, SlideStatus

MAX_SIDE_PX = 1_000_000
_MAX_CORRUPT_SHARE = 0.05
_TILES_ON_ONE_CHUNK = 9


def check_corruption(lost_tiles: float, n_tiles: float) -> None:
    """A small slide may lose up to a quarter, so that it survives one bad chunk."""
    if lost_tiles > max(_MAX_CORRUPT_SHARE * n_tiles, min(_TILES_ON_ONE_CHUNK, n_tiles / 4)):
        raise SlideError(SlideStatus.CORRUPT, f"over {_MAX_CORRUPT_SHARE:.0%} of it cannot be decoded")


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
