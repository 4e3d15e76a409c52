"""The charts and parts of pages that features share."""
