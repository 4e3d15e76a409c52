"""The full demo's blood samples, added to its tissue counts, and its disease cohorts."""

import numpy as np
import polars as pl

from histo_assets.demo.blood_cohorts import SIGNAL_TISSUES, Blood, write_cohorts
from histo_assets.demo.expression import COUNTS_FILE, SAMPLES_FILE, write_gct
from histo_assets.demo.plan import DemoPlan
from histo_assets.tables.counts import read_counts
from histo_assets.tables.samples import WHOLE_BLOOD

ARCHS4_FILE = "archs4_synthetic.h5"
_CELL_LINE, _CELL_LINE_DONORS = "Cells - EBV-transformed lymphocytes", 20


def extend(plan: DemoPlan) -> dict:
    """Write the input files, and return the settings to add to study.toml."""
    rng, tissues = plan.rng("blood"), read_counts(plan.inputs / COUNTS_FILE)
    blood = Blood.random(len(tissues.genes), rng)
    donors = plan.slides.pivot("tissue", index=["donor_id", "age"], values="tissue_offset")
    offsets, age = donors.select(SIGNAL_TISSUES).to_numpy(), donors["age"].to_numpy()
    # As in GTEx, cell lines share the broad label Blood. Taken for blood, these would spoil the models.
    lines = Blood.random(len(tissues.genes), rng).counts(offsets, age, rng)[:_CELL_LINE_DONORS]
    samples = [f"{donor}-0005-SM-B" for donor in donors["donor_id"]]
    samples += [f"{donor}-0003-SM-C" for donor in donors["donor_id"][: len(lines)]]
    counts = np.vstack([tissues.values, blood.counts(offsets, age, rng), lines])
    write_gct(plan.inputs / COUNTS_FILE, tissues.samples + samples, counts, tissues.genes)
    added = {
        "SAMPID": samples,
        "SMTS": "Blood",
        "SMTSD": [WHOLE_BLOOD] * len(age) + [_CELL_LINE] * len(lines),
    }
    with (plan.inputs / SAMPLES_FILE).open("ab") as file:
        pl.DataFrame(added).write_csv(file, separator="\t", include_header=False)
    ids = [gene_ids[0] for gene_ids in tissues.ensembl_ids]
    write_cohorts(plan.inputs / ARCHS4_FILE, blood, tissues.genes, ids, rng)
    return {"blood": {"archs4": f"inputs/{ARCHS4_FILE}"}}
