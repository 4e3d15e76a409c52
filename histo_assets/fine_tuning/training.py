"""A range test, one frozen epoch, then AdamW on one cosine cycle, with a checkpoint after each epoch."""

import copy
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import polars as pl
import torch
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from histo_assets.encoders.loading import TileModel, load_model
from histo_assets.encoders.spec import EncoderSpec
from histo_assets.encoders.tuned_network import TunedEncoder, classifier
from histo_assets.environment import usable_cores
from histo_assets.errors import HistoError
from histo_assets.fine_tuning.augmentation import augment
from histo_assets.fine_tuning.selection import TRAINING, VALIDATION
from histo_assets.fine_tuning.settings import FineTuning
from histo_assets.fine_tuning.tile_set import TILE_PX, TileSet
from histo_assets.recipe import EncoderCard, Precision
from histo_assets.store.atomic import atomic
from histo_assets.store.formats import check_version, format_stamp

_RATE_RANGE = (1e-6, 1.0)
_BACKBONE_SHARE = 0.01
"""Of the head's rate. The range test tries the head alone, and pretrained weights bear less."""
_WARM_UP = 0.25
_SETTLING_BATCHES = 32


@dataclass(frozen=True)
class Tuned:
    encoder: TunedEncoder
    """At the unfrozen epoch with the least validation loss."""
    base_card: EncoderCard
    learning_rate: float
    best_epoch: int
    range_test: pl.DataFrame
    epochs: pl.DataFrame
    confusion: pl.DataFrame


def fine_tune(
    base: EncoderSpec,
    tile_file: Path,
    settings: FineTuning,
    checkpoint: Path,
    device: str,
    precision: Precision,
) -> Tuned:
    """Carries on from `checkpoint` if it is there. Each epoch has its own seed, so the result is the same."""
    with h5py.File(tile_file, locking=False) as file:
        organs = list(file.attrs["organs"])
        trainer = _Trainer(base, file, settings, device, precision)
        if checkpoint.exists():
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
            check_version("checkpoint", state["format_version"], checkpoint)
            trainer.restore(state["trainer"])
        else:
            curve = [] if settings.learning_rate else trainer.range_test()
            rate = settings.learning_rate or min(curve, key=lambda point: point[1])[0] / 10
            state = format_stamp("checkpoint") | {"rate": rate, "range_test": curve, "epochs": []}
        rows = state["epochs"]
        for epoch in tqdm(range(len(rows), settings.epochs + 1), unit="epoch", leave=False, disable=None):
            training_loss = trainer.train(epoch, state["rate"])
            loss, confusion = trainer.validate()
            if not math.isfinite(loss):
                raise HistoError("Fine-tuning diverged. Set a lower learning_rate under [models.fine_tune].")
            rows.append((epoch, training_loss, loss, float(1 - confusion.trace() / confusion.sum())))
            if epoch and loss < state.get("best_loss", math.inf):
                state |= {"best_loss": loss, "best_epoch": epoch, "confusion": confusion.tolist()}
                state["best"] = copy.deepcopy(trainer.encoder.state_dict())
            with atomic(checkpoint) as draft:
                torch.save(state | {"trainer": trainer.state()}, draft)
    trainer.encoder.load_state_dict(state["best"])
    counts = [(organs[i], organs[j], int(n)) for (i, j), n in np.ndenumerate(state["confusion"])]
    return Tuned(
        trainer.encoder,
        trainer.model.card,
        state["rate"],
        state["best_epoch"],
        pl.DataFrame(state["range_test"], dict.fromkeys(("learning_rate", "loss"), pl.Float64), orient="row"),
        pl.DataFrame(rows, ["epoch", "training_loss", "validation_loss", "validation_error"], orient="row"),
        pl.DataFrame(counts, ["organ", "predicted_organ", "n_tiles"], orient="row"),
    )


def one_cycle(progress: float) -> float:
    """The share of the peak rate: up from 1/25 and down to nothing, each along half a cosine."""
    if progress < _WARM_UP:
        return 1 - 0.96 * (1 + math.cos(math.pi * progress / _WARM_UP)) / 2
    return (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2


class _Trainer:
    def __init__(
        self, base: EncoderSpec, file: h5py.File, settings: FineTuning, device: str, precision: Precision
    ) -> None:
        if base.loader not in ("timm", "torchvision"):
            raise HistoError(f"Fine-tuning takes alexnet or a timm model, not {base.name}.")
        torch.set_num_threads(usable_cores())
        start: Any = load_model(base)
        if start.card.input_px != TILE_PX:
            raise HistoError(f"Fine-tuning takes a model for {TILE_PX} px tiles, not {base.name}.")
        torch.manual_seed(settings.seed)
        self._settings, self._device, self._n_organs = settings, device, len(file.attrs["organs"])
        self._training, self._validation = TileSet(file, TRAINING), TileSet(file, VALIDATION)
        self.encoder = TunedEncoder(start.backbone.model, TILE_PX)
        self.model = TileModel(classifier(self.encoder, self._n_organs), start.card).to(device)
        head = [values for name, values in self.model.named_parameters() if ".trunk." not in name]
        groups = [{"params": head}, {"params": list(self.encoder.trunk.parameters())}]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.01)
        # Few CPUs are faster in bf16, so there it must be asked for.
        mixed = {"auto": torch.float16 if device == "cuda" else None, "bf16": torch.bfloat16}.get(precision)
        self._mixed = lambda: torch.autocast(device, mixed, enabled=mixed is not None)
        self._scaler = torch.amp.GradScaler(device, enabled=mixed == torch.float16)
        self._parts: list[Any] = [self.model, self._optimiser, self._scaler]

    def state(self) -> list[dict]:
        return [part.state_dict() for part in self._parts]

    def restore(self, states: list[dict]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)

    def range_test(self) -> list[tuple[float, float]]:
        """The smoothed loss as the rate rises, until it blows up. Leaves the model as it was."""
        before = copy.deepcopy(self.state())
        rng = self._begin(epoch=-1)
        batches = chain.from_iterable(self._batches(self._training, self._shuffled(rng)) for _ in count())
        curve: list[tuple[float, float]] = []
        total = weight = 0.0
        for rate in np.geomspace(*_RATE_RANGE, self._settings.range_test_steps).tolist():
            total, weight = 0.8 * total + self._step(next(batches), rate), 0.8 * weight + 1
            if curve and not total / weight < 4 * min(loss for _, loss in curve):
                break
            curve.append((rate, total / weight))
        self.restore(before)
        return curve

    def train(self, epoch: int, rate: float) -> float:
        """Epoch 0 is the frozen one, with a cycle of its own. Returns the mean loss."""
        plan = self._shuffled(self._begin(epoch))
        losses = []
        for step, batch in enumerate(self._batches(self._training, plan)):
            done = (step + 0.5) / len(plan)
            share = one_cycle((epoch - 1 + done) / self._settings.epochs) / 2 if epoch else one_cycle(done)
            losses.append(self._step(batch, rate * share))
        self._settle_norms(plan[:_SETTLING_BATCHES])
        return float(np.mean(losses))

    def validate(self) -> tuple[float, np.ndarray]:
        """The mean loss, and counts of true x predicted organs."""
        self.model.eval()
        n, size = len(self._validation), self._settings.batch_size
        batches = self._batches(self._validation, np.split(np.arange(n), range(size, n, size)))
        with torch.no_grad(), self._mixed():
            logits = torch.cat([self.model(tiles).float().cpu() for tiles, _ in batches])
        confusion = np.zeros((self._n_organs, self._n_organs), np.int64)
        np.add.at(confusion, (self._validation.labels, logits.argmax(dim=1).numpy()), 1)
        return cross_entropy(logits, torch.from_numpy(self._validation.labels)).item(), confusion

    def _settle_norms(self, plan: list[np.ndarray]) -> None:
        """Measure the head's batch statistics afresh. Running ones lag, and saw dropout and altered tiles."""
        self.model.eval()
        norms = [part for part in self.model.modules() if isinstance(part, torch.nn.BatchNorm1d)]
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None
        with torch.no_grad(), self._mixed():
            for tiles, _ in self._batches(self._training, plan):
                self.model(tiles)

    def _begin(self, epoch: int) -> np.random.Generator:
        rng = np.random.default_rng([self._settings.seed, epoch + 1])
        torch.manual_seed(int(rng.integers(2**62)))
        self.model.train()
        self.encoder.trunk.train(epoch > 0).requires_grad_(epoch > 0)
        return rng

    def _shuffled(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Full batches only: batch norm cannot learn from a leftover of one."""
        n = len(self._training)
        size = min(n, self._settings.batch_size)
        return list(rng.permutation(n)[: n // size * size].reshape(-1, size))

    def _batches(self, tiles: TileSet, plan: list[np.ndarray]) -> Iterator[list[torch.Tensor]]:
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(tiles.read, plan[0])
            for rows in [*plan[1:], None]:
                batch = ahead.result()
                if rows is not None:
                    ahead = reader.submit(tiles.read, rows)
                yield [torch.from_numpy(part).to(self._device) for part in batch]

    def _step(self, batch: list[torch.Tensor], rate: float) -> float:
        for group, share in zip(self._optimiser.param_groups, (1, _BACKBONE_SHARE), strict=True):
            group["lr"] = rate * share
        tiles, labels = augment(batch[0]), batch[1]
        with self._mixed():
            loss = cross_entropy(self.model(tiles), labels)
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return loss.item()
