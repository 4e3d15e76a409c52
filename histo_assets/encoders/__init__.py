"""Vision models and the runtimes that turn tiles into features."""
