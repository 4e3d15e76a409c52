"""Open a slide, find tissue, place tiles, stream pixels."""
