"""Age gaps of men against those of women."""
