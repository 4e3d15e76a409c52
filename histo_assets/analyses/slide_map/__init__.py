"""A map of the slides' features."""
