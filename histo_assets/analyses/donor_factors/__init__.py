"""Age gaps against donors' traits, habits and diseases."""
