"""Age gaps against the pathologist's findings."""
