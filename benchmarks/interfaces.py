"""Whole commands, start-up included."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.clocks import synthetic_cohort
from benchmarks.measuring import Row, alternately, seconds
from benchmarks.slides import Scan
from histo_assets.api.slides import embed_slides
from histo_assets.demo.study import add_settings
from histo_assets.encoders.opening import open_encoder
from histo_assets.encoders.registry import resolve
from histo_assets.recipe import Tiling
from histo_assets.slides.files import find_slides
from histo_assets.store.features import write_h5ad
from histo_assets.studies.creation import create_study


def histo(*arguments: object) -> float:
    command = [str(Path(sys.executable).with_name("histo")), *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def dagster(_repeats: int) -> Iterator[Row]:
    """One pass each. Dagster's fixed cost shows on the small job, and its cost for each slide on both."""
    for encoder, n_slides, scan in (("convnext_base", 2, Scan(300)), ("resnet18", 20, Scan(64))):
        with tempfile.TemporaryDirectory() as scratch:
            slides, study = Path(scratch, "slides"), Path(scratch, "study")
            slides.mkdir()
            names = [f"s{i}" for i in range(n_slides)]
            for name in names:
                shutil.copy(scan.path, slides / f"{name}.svs")
            table = pl.DataFrame({"slide_id": names, "donor_id": names, "tissue": "Liver", "age": 50})
            table.write_csv(slides / "table.csv")
            create_study(study, slides / "table.csv", slides)
            add_settings(study, {"embedding": {"encoders": [encoder], "device": "cpu"}})
            warm = open_encoder(resolve(encoder), "cpu")
            times = {
                "python": seconds(partial(embed_slides, find_slides([slides]), Tiling(), warm)),
                "embed": histo(
                    "embed", slides, "--out", Path(scratch, "f.h5ad"), "--encoder", encoder, "--device", "cpu"
                ),
                "run": histo("run", study, "--select", "features"),
            }
        yield Row(
            f"`histo run`, {encoder}, three widths, {n_slides} slides of about {scan.n_tiles} tiles",
            f"{times['run']:.1f} s",
            f"{times['embed']:.1f} s (`histo embed`), {times['python']:.1f} s (Python, model loaded)",
            f"{times['run'] / times['embed'] - 1:+.0%}",
        )


def commands(repeats: int) -> Iterator[Row]:
    features, metadata = synthetic_cohort()
    one_tissue = metadata.filter(tissue="0")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_h5ad(features, folder / "large.h5ad")
        write_h5ad(features.take(one_tissue["slide_id"].to_list()), folder / "small.h5ad")
        one_tissue.write_csv(folder / "table.csv")
        score = ["--clock", folder / "clocks" / "0.clock", "--out", folder / "scores.csv"]
        runs = {
            "`histo --help`": ["--help"],
            f"`histo fit`, {len(one_tissue)} slides": [
                "fit",
                folder / "small.h5ad",
                "--metadata",
                folder / "table.csv",
                "--out",
                folder,
            ],
            f"`histo score`, features of {len(one_tissue)} slides": ["score", folder / "small.h5ad", *score],
            f"`histo score`, features of {len(metadata):,} slides": ["score", folder / "large.h5ad", *score],
            "`histo tile`, about 20,000 tiles": ["tile", Scan(20_000).path, "--out", folder],
        }
        times = alternately({label: partial(histo, *arguments) for label, arguments in runs.items()}, repeats)  # type: ignore[misc]
    yield from (Row(label, f"{time:.2f} s") for label, time in times.items())
