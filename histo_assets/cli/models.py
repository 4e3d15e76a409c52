"""The list of encoders."""

from pathlib import Path
from typing import Annotated

import typer

from histo_assets.cli.output import print_lines, print_table
from histo_assets.errors import HistoError

_LEGEND = (
    "Tested with:",
    "  real weights    the published weights.",
    "  seeded weights  its architecture, large ones with fewer blocks; never the published weights.",
    "  a stand-in      a model with the same interface; neither its makers' code nor their weights.",
    "Any timm model works by its name, and your own by the path of its .toml file: see docs/models.md.",
)


def models(
    encoder: Annotated[
        str | None,
        typer.Argument(help="Show one, by name or path. Clocks can then find an encoder of your own."),
    ] = None,
    trust: Annotated[  # noqa: FBT002
        bool, typer.Option("--trust", help="Let `embed` and `score` run code that comes with its weights.")
    ] = False,
) -> None:
    """List the encoders, with their licences and how far each was tested."""
    import polars as pl

    from histo_assets.encoders.catalogue import BUILT_IN, tested_with
    from histo_assets.encoders.registry import find, trust_outside_studies

    if trust and not encoder:
        raise HistoError("Name the encoder to trust.")
    specs = [find(encoder, Path.cwd())] if encoder else list(BUILT_IN.values())
    rows = [
        {
            "encoder": spec.name,
            "input": f"{spec.tile_encoder} tiles"
            if spec.tile_encoder
            else f"{spec.input_px or 'its own'} px",
            "features": str(spec.n_features or ""),
            "source": str(spec.folder or spec.source),
            "needs": ", ".join(
                ["access"] * (spec.is_gated and not spec.folder) + ["trust"] * spec.brings_code
            ),
            "tested with": tested_with(spec),
            "licence": spec.licence,
        }
        for spec in specs
    ]
    print_table(pl.DataFrame(rows))
    if trust:
        trust_outside_studies(specs[0])
        typer.echo(f"Outside studies, {specs[0].name} may now run the code that comes with its weights.")
    elif not encoder:
        print_lines(_LEGEND)
