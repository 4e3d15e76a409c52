"""How much slides look like histological terms."""
