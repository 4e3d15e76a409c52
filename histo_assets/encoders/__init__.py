"""Vision models and the runtimes that turn tiles into features."""

from histo_assets.environment import configure_model_hub

configure_model_hub()
