"""How blood models are fitted and validated."""

from histo_assets.settings import Settings


class BloodSettings(Settings):
    pass
