"""The age of each tile of a slide."""
