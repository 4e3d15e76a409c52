"""Commands for blood models."""

import typer

app = typer.Typer(help="Estimate tissue age gaps from blood.", no_args_is_help=True)
