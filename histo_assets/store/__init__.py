"""Atomic, versioned, fingerprinted artifacts, and the DuckDB warehouse."""
