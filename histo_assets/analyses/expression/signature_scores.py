"""A gene set's score in each donor: its genes' mean, less that of control genes of like expression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from histo_assets.analyses.expression.enrichment import sets_within
from histo_assets.analyses.expression.genes import Expression
from histo_assets.stats.regression import slopes

_BINS = 25
_STEADY_ERRORS, _ROUNDS = 3, 10


@dataclass(frozen=True)
class Signatures:
    names: list[tuple[str, str]]
    """Library and name."""
    members: np.ndarray
    """Sets x genes."""
    peers: np.ndarray
    """Sets x genes: the other genes of the members' expression bins."""

    @classmethod
    def within(cls, expression: Expression, gene_sets: pl.DataFrame) -> Signatures:
        place = {gene.upper(): at for at, gene in enumerate(expression.genes)}
        ranks = pl.Series(expression.values.mean(axis=0, dtype=np.float64)).rank("min").to_numpy()
        bins = ranks // max(round(len(ranks) / (_BINS - 1)), 1)
        sets = sets_within(gene_sets, place)
        members, peers = np.zeros((2, len(sets), len(bins)), bool)
        for at, genes in enumerate(sets.values()):
            members[at, [place[gene] for gene in genes]] = True
            peers[at] = np.isin(bins, bins[members[at]]) & ~members[at]
        kept = np.flatnonzero(peers.any(axis=1))
        names = list(sets)
        return cls([names[at] for at in kept], members[kept], peers[kept])

    def scanpy_scores(self, values: np.ndarray) -> np.ndarray:
        """Scanpy's `score_genes` with every peer as a control, which needs no random draw."""
        return self._scores(values, self.peers)

    def steady_scores(self, values: np.ndarray, is_steady: np.ndarray) -> np.ndarray:
        """With only steady genes as controls: a control that rises would make an unchanging set fall."""
        controls = self.peers & is_steady
        for spare in (is_steady & ~self.members, self.peers):
            controls = np.where(controls.any(axis=1, keepdims=True), controls, spare)
        return self._scores(values, controls)

    def allowances(self, genes: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """From each gene's slope: how far off each set's steady controls may be, and a random set's variance.

        Genes that change too little to be seen stay among the controls. The margin for them is a third of a
        gene's standard error, or half the spread of the true slopes if that is less.
        """
        effect, se = (genes[name].fill_null(0).to_numpy() for name in ("effect", "se"))
        between = np.maximum([effect[peers].var() - (se[peers] ** 2).mean() for peers in self.peers], 0)
        margin = np.minimum([np.median(se[peers]) / 3 for peers in self.peers], np.sqrt(between) / 2)
        return margin, between * (1 / self.members.sum(axis=1) + 1 / self.peers.sum(axis=1))

    def _scores(self, values: np.ndarray, controls: np.ndarray) -> np.ndarray:
        ours, theirs = (
            np.divide(genes, genes.sum(axis=1, keepdims=True), dtype=np.float32)
            for genes in (self.members, controls)
        )
        return values @ (ours - theirs).T


def steady_genes(rows: pl.DataFrame, values: np.ndarray, covariates: Sequence[str]) -> np.ndarray:
    """Those whose slopes on age and on the gap are within 3 standard errors of the commonest slope."""
    is_steady = np.ones(values.shape[1], bool)
    for target in ("age", "gap_adj"):
        effect, se = slopes(rows, values, target, covariates)["effect", "se"].fill_null(0).to_numpy().T
        is_near = np.ones(len(effect), bool)
        for _ in range(_ROUNDS):
            # One gene's own slope, so that this gene at least stays near.
            centre = np.quantile(effect[is_near], 0.5, method="lower")
            is_near = np.abs(effect - centre) <= _STEADY_ERRORS * se
        is_steady &= is_near
    return is_steady
