"""Age from the graph of a slide's tiles."""
