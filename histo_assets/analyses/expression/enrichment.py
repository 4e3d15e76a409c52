"""Which gene sets are over-represented among the genes that change?"""

from collections.abc import Collection

import numpy as np
import polars as pl

from histo_assets.analyses.expression.genes import SELECTABLE_MEAN
from histo_assets.stats.multiple_testing import with_q

ENRICHMENT_SCHEMA = pl.Schema(
    dict.fromkeys(("tissue", "target", "direction", "library", "gene_set"), pl.String)
    | dict.fromkeys(("odds_ratio", "odds_ratio_low", "odds_ratio_high", "p", "q"), pl.Float64)
    | dict.fromkeys(("n_overlap", "n_set", "n_selected", "n"), pl.Int64)
    | {"age_kind": pl.String}
)
_MIN_GENES = 3


def sets_within(gene_sets: pl.DataFrame, genes: Collection[str]) -> dict[tuple[str, str], list[str]]:
    """By library and name, the sets with enough of these genes, cut down to them."""
    present = gene_sets.filter(pl.col("gene").is_in(list(genes)))
    sets = present.group_by("library", "gene_set").agg("gene").sort("library", "gene_set")
    return {
        (library, name): members for library, name, members in sets.iter_rows() if len(members) >= _MIN_GENES
    }


def enrichment(effects: pl.DataFrame, gene_sets: pl.DataFrame) -> pl.DataFrame:
    """A hypergeometric test of each list of genes, against the `n` genes that could have been selected."""
    eligible = effects.filter(pl.col("mean_log_cpm") > SELECTABLE_MEAN).with_columns(
        pl.col("gene").str.to_uppercase()
    )
    rows = []
    for (tissue, target, age_kind), tested in eligible.partition_by(
        "tissue", "target", "age_kind", as_dict=True
    ).items():
        background = set(tested["gene"])
        sets = sets_within(gene_sets, background)
        for direction in ("up", "down"):
            if sets and (selected := set(tested.filter(direction=direction)["gene"])):
                tests = _test(selected, list(sets.values()), background)
                rows += [
                    (tissue, target, direction, *name, *test, age_kind)
                    for name, test in zip(sets, tests, strict=True)
                ]
    return with_q(pl.DataFrame(rows, schema=ENRICHMENT_SCHEMA, orient="row"))


def _test(selected: set[str], sets: list[list[str]], background: set[str]) -> list[tuple]:
    from gseapy.stats import calc_pvalues

    found = list(calc_pvalues(selected, dict(enumerate(sets)), background))
    # gseapy omits the sets without a hit, but they were tested and must count towards q.
    p = dict(zip(*found[:2], strict=True))
    tests = []
    for at, genes in enumerate(sets):
        both = len(selected.intersection(genes))
        only_selected, only_set = len(selected) - both, len(genes) - both
        # Haldane's half keeps the ratio finite.
        cells = 0.5 + np.array(
            [both, only_selected, only_set, len(background) - both - only_selected - only_set]
        )
        margin = 1.96 * np.sqrt((1 / cells).sum())
        odds = np.exp(np.log(cells) @ [1, -1, -1, 1] + np.array([0, -margin, margin]))
        tests.append((*odds, p.get(at, 1.0), None, both, len(genes), len(selected), len(background)))
    return tests
