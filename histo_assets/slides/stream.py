"""Stream every view of every tile, decoding each stored pixel once and holding one row of blocks."""

from collections import defaultdict, deque
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from histo_assets.environment import usable_cores
from histo_assets.recipe import Tiling
from histo_assets.slides.base import GLASS, Slide
from histo_assets.slides.colour import srgb_converter
from histo_assets.slides.plane import Plane, resize
from histo_assets.slides.refusals import check_corruption
from histo_assets.slides.tiles import Tiles

_STRIP_PX = 32_768
"""Wider slides are read in strips, which bounds a row of blocks. Only a seam is decoded twice."""

_Place = tuple[int, int]


@dataclass(frozen=True)
class TileBatch:
    indices: np.ndarray
    """Positions in the slide's `Tiles`."""
    views: dict[int, np.ndarray]
    """By output size: uint8, tiles x widths x size x size x RGB."""


@dataclass(frozen=True)
class _View:
    """One width, cut from a copy of the block that is `shrink` times smaller."""

    shrink: int
    offset: int
    side: int

    @classmethod
    def of(cls, width: int, stride: int, output_px: int) -> _View:
        offset = (stride - width) // 2
        aligned = (k for k in (8, 4, 2) if not (width % (k * output_px) or offset % k or stride % k))
        shrink = next(aligned, 1)
        return cls(shrink, offset, width // shrink)


@dataclass(frozen=True)
class _Block:
    pixels: dict[int, np.ndarray]
    corrupt: np.ndarray


def stream_tiles(
    slide: Slide, tiles: Tiles, tiling: Tiling, sizes: Collection[int], threads: int | None = None
) -> Generator[TileBatch]:
    """Yield batches in a fixed order, while threads decode ahead. Views come in each of the `sizes`.

    A tile with a corrupt chunk under its narrowest view is left out. In wider views the chunk is glass.
    """
    cutter = _Cutter(Plane(slide, tiling.mpp), tiles, tiling, sizes)
    dropped = 0
    for batch, n_corrupt in cutter.batches(threads or usable_cores()):
        dropped += n_corrupt
        check_corruption(dropped, len(tiles))
        if len(batch.indices):
            yield batch


class _Cutter:
    def __init__(self, plane: Plane, tiles: Tiles, tiling: Tiling, sizes: Collection[int]) -> None:
        self._plane = plane
        profile = plane.slide.icc_profile
        self._to_srgb = srgb_converter(profile) if profile and tiling.colour == "srgb" else None
        self._stride = tiling.stride
        self._views = {
            size: [_View.of(width, tiling.stride, size) for width in tiling.widths] for size in sizes
        }
        self._shrinks = sorted({view.shrink for views in self._views.values() for view in views} - {1})
        self._origins = tiles.cells * tiling.stride
        widest = self._origins + (tiling.stride - tiling.widths[-1]) // 2
        self._reach = np.hstack([widest, widest + tiling.widths[-1]])

    def batches(self, threads: int) -> Iterator[tuple[TileBatch, int]]:
        pool = ThreadPoolExecutor(threads, thread_name_prefix="decode")
        strips = self._origins[:, 0] // _STRIP_PX
        groups = (
            g for strip in np.unique(strips) for g in self._schedule(np.flatnonzero(strips == strip), pool)
        )
        # The pool is first in, first out. Queued well behind its blocks, a cut seldom holds a thread waiting.
        cuts = (pool.submit(self._cut, *group) for group in _running_ahead(groups, 2 * threads))
        try:
            yield from (cut.result() for cut in _running_ahead(cuts, threads + 1))
        finally:
            pool.shutdown(cancel_futures=True)

    def _schedule(
        self, indices: np.ndarray, pool: ThreadPoolExecutor
    ) -> Iterator[tuple[np.ndarray, dict[_Place, Future[_Block]]]]:
        """Decode blocks in reading order, and yield the tiles that each completes, with their blocks."""
        last_block = self._plane.n_blocks - 1
        firsts = (self._reach[indices, :2] // self._plane.block).clip(0, last_block)
        lasts = ((self._reach[indices, 2:] - 1) // self._plane.block).clip(0, last_block)
        users: dict[_Place, list[int]] = defaultdict(list)
        groups: dict[_Place, list[int]] = defaultdict(list)
        inputs: dict[_Place, set[_Place]] = defaultdict(set)
        for index, (left, top, right, bottom) in zip(
            indices.tolist(), np.hstack([firsts, lasts]).tolist(), strict=True
        ):
            groups[bottom, right].append(index)
            for place in product(range(top, bottom + 1), range(left, right + 1)):
                users[place].append(index)
                inputs[bottom, right].add(place)
        last_use = {place: group for group in sorted(groups) for place in inputs[group]}

        live: dict[_Place, Future[_Block]] = {}
        for place in sorted(users):
            live[place] = pool.submit(self._decode, place, users[place])
            if place in groups:
                blocks = {p: live.pop(p) if last_use[p] == place else live[p] for p in inputs[place]}
                yield np.array(groups[place]), blocks

    def _decode(self, place: _Place, users: list[int]) -> _Block:
        pixels, corrupt = self._plane.read_block(place[1], place[0], self._reach[users])
        copies = {1: self._to_srgb(pixels) if self._to_srgb else pixels}
        for shrink in self._shrinks:
            # Each from the full block: halving twice rounds twice, and encoders notice.
            copies[shrink] = resize(copies[1], *(self._plane.block // shrink).tolist())
        return _Block(copies, corrupt)

    def _cut(self, indices: np.ndarray, futures: dict[_Place, Future[_Block]]) -> tuple[TileBatch, int]:
        blocks = {place: future.result() for place, future in futures.items()}
        corrupt = np.concatenate([block.corrupt for block in blocks.values()])
        origins = self._origins[indices, None]
        damaged = (
            ((origins < corrupt[:, 2:]) & (origins + self._stride > corrupt[:, :2])).all(axis=2).any(axis=1)
        )
        kept = indices[~damaged]
        views = {size: self._views_of(kept, blocks, size) for size in self._views}
        return TileBatch(kept, views), int(damaged.sum())

    def _views_of(self, kept: np.ndarray, blocks: dict[_Place, _Block], side: int) -> np.ndarray:
        views = np.empty((len(kept), len(self._views[side]), side, side, 3), np.uint8)
        for column, view in enumerate(self._views[side]):
            copies = {place: block.pixels[view.shrink] for place, block in blocks.items()}
            corners = (self._origins[kept] + view.offset) // view.shrink
            for row, (x, y) in enumerate(corners.tolist()):
                if view.side == side:
                    _paste(copies, x, y, views[row, column])
                else:
                    whole = np.empty((view.side, view.side, 3), np.uint8)
                    _paste(copies, x, y, whole)
                    views[row, column] = resize(whole, side, side)
        return views


def _running_ahead[T](items: Iterator[T], lead: int) -> Iterator[T]:
    waiting = deque(islice(items, lead))
    for item in items:
        waiting.append(item)
        yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def _paste(blocks: dict[_Place, np.ndarray], x: int, y: int, target: np.ndarray) -> None:
    """Fill the square target, whose corner is at (x, y), from the blocks under it."""
    side = len(target)
    height, width = next(iter(blocks.values())).shape[:2]
    for row in range(y // height, (y + side - 1) // height + 1):
        top, bottom = max(y, row * height), min(y + side, (row + 1) * height)
        for column in range(x // width, (x + side - 1) // width + 1):
            left, right = max(x, column * width), min(x + side, (column + 1) * width)
            block = blocks.get((row, column))
            target[top - y : bottom - y, left - x : right - x] = (
                GLASS
                if block is None
                else block[
                    top - row * height : bottom - row * height, left - column * width : right - column * width
                ]
            )
