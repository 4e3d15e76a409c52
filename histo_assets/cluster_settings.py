"""What pods get on Kubernetes."""

from pydantic import PositiveInt

from histo_assets.settings import Settings


class KubernetesSettings(Settings):
    gpus: PositiveInt = 1
    """For each step that runs a model."""
