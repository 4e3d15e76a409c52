"""Keep a model's lanes busy with full batches while the caller decodes ahead."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Protocol

import numpy as np

from histo_assets.recipe import EncoderCard

_Piece = tuple[np.ndarray, np.ndarray]
"""Some images, and the array that their features go to."""


class Lane(Protocol):
    """One copy of the model's working memory, used by one thread at a time."""

    images: np.ndarray
    """The input buffer: uint8, batch x height x width x RGB."""

    def run(self) -> np.ndarray:
        """Features of everything in the buffer, valid until the next call."""


class Encoder:
    def __init__(self, card: EncoderCard, device: str, precision: str, lanes: list[Lane]) -> None:
        self.card, self.device, self.precision, self.lanes = card, device, precision, lanes
        self._idle: SimpleQueue[Lane] = SimpleQueue()
        for lane in lanes:
            self._idle.put(lane)

    def encode(self, stacks: Iterable[np.ndarray]) -> Generator[np.ndarray]:
        """Yield the features of each stack of images, in order. Stacks may be of any size."""
        pool = ThreadPoolExecutor(len(self.lanes), thread_name_prefix="model")
        running: deque[tuple[Future[None], list[np.ndarray]]] = deque()
        try:
            for pieces, completed in self._batches(stacks):
                running.append((pool.submit(_run, pieces, self._idle), completed))
                if len(running) > 4 * len(self.lanes):
                    yield from _wait(*running.popleft())
            while running:
                yield from _wait(*running.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    def _batches(self, stacks: Iterable[np.ndarray]) -> Iterator[tuple[list[_Piece], list[np.ndarray]]]:
        """Recut stacks into full batches, each with the outputs that it completes."""
        room = size = len(self.lanes[0].images)
        pieces: list[_Piece] = []
        completed: list[np.ndarray] = []
        for stack in stacks:
            features = np.empty((len(stack), self.card.n_features), np.float32)
            start = 0
            while start < len(stack):
                if not room:
                    yield pieces, completed
                    pieces, completed, room = [], [], size
                stop = min(start + room, len(stack))
                pieces.append((stack[start:stop], features[start:stop]))
                room, start = room - (stop - start), stop
            completed.append(features)
        yield pieces, completed


def _run(pieces: list[_Piece], idle: SimpleQueue[Lane]) -> None:
    if not pieces:
        return
    lane = idle.get()
    try:
        ends = np.cumsum([len(images) for images, _ in pieces])
        np.concatenate([images for images, _ in pieces], out=lane.images[: ends[-1]])
        for (_, target), features in zip(pieces, np.split(lane.run(), ends), strict=False):
            target[:] = features
    finally:
        idle.put(lane)


def _wait(batch: Future[None], completed: list[np.ndarray]) -> list[np.ndarray]:
    batch.result()
    return completed
