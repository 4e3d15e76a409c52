"""Tissue clocks from H&E whole-slide images."""
