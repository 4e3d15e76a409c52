"""Encoders compared by their clocks."""
