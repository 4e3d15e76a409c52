"""A study put together from its features."""
