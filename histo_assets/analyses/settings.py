"""How age gaps are related to other measures."""

from histo_assets.settings import Settings


class AnalysisSettings(Settings):
    min_slides: int = 100
