"""Clocks that several tissues share."""
