"""Age gaps against methylation clocks."""
