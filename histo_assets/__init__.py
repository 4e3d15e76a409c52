"""Tissue clocks from H&E whole-slide images. The names below are the Python interface: see docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Associations",
    "Clock",
    "Fitted",
    "HistoError",
    "SlideWarning",
    "associate",
    "code_location",
    "embed",
    "fit",
    "inspect",
    "load_clock",
    "score",
    "tile",
]
_HOMES = {
    "Associations": "api.association",
    "associate": "api.association",
    "code_location": "defs.factory",
    "inspect": "api.inspection",
}

if TYPE_CHECKING:
    from histo_assets.api.association import Associations, associate
    from histo_assets.api.inspection import inspect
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
    from histo_assets.defs.factory import code_location
else:
    # Loaded on first use, so that `histo --help` is instant.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _HOMES.get(name, "api.public")
        return getattr(import_module(f"histo_assets.{module}"), name)

    def __dir__() -> list[str]:
        return __all__
