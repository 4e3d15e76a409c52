"""Which slides can be used."""
