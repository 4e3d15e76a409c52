"""Users' files in, typed tables out."""
