"""Age gaps against the time between death and fixation."""
