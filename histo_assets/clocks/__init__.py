"""Fit, evaluate, store and apply tissue clocks."""
