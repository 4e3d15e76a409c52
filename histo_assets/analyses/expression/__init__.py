"""Age gaps against gene expression."""
