"""Age gaps against telomere length."""
