"""The Dagster entry point. It serves the study folder named by HISTO_STUDY."""

from histo_assets.defs.factory import build_definitions
from histo_assets.environment import served_study

defs = build_definitions(served_study())
