"""Slides from elsewhere, scored with a study's clocks."""
