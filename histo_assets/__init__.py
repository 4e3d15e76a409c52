"""Tissue clocks from H&E whole-slide images. The names below are the Python interface: see docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Clock", "Fitted", "HistoError", "SlideWarning", "embed", "fit", "load_clock", "score", "tile"]

if TYPE_CHECKING:
    from histo_assets.api.public import (
        Clock,
        Fitted,
        HistoError,
        SlideWarning,
        embed,
        fit,
        load_clock,
        score,
        tile,
    )
else:
    # Loaded on first use, so that `histo --help` is instant.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("histo_assets.api.public"), name)

    def __dir__() -> list[str]:
        return __all__
