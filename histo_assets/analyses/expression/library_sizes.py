"""Library sizes that a change in a few abundant genes does not move."""

import numpy as np

_MIN_COUNT, _MIN_GENES = 10, 20


def steady_library_sizes(counts: np.ndarray) -> np.ndarray:
    """DESeq's median of ratios, over the less variable half of the well-read genes, on the totals' scale.

    Under plain totals, a rise in abundant genes, such as mitochondrial ones, is a fall in every other gene.
    With too few genes for a median, the totals are all there is.
    """
    totals = np.maximum(counts.sum(axis=1, dtype=np.float64), 1)
    well_read = counts.compress((counts >= _MIN_COUNT).mean(axis=0) >= 0.5, axis=1)
    if well_read.shape[1] < _MIN_GENES:
        return totals
    ratios = np.log(np.maximum(well_read, 0.5, dtype=np.float32))
    ratios -= ratios.mean(axis=0)
    # Genes that mostly move one way would still drag the median of them all.
    spread = (ratios - np.median(ratios, axis=1, keepdims=True)).var(axis=0)
    sizes = np.median(ratios[:, spread <= np.median(spread)], axis=1).astype(np.float64)
    return np.exp(sizes + np.median(np.log(totals) - sizes))
