"""One regression, one ridge, folds and multiple testing."""
