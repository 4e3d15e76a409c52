"""Tile, embed, fit and score without a study. The `histo` commands of those names call these."""
