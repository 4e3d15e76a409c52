"""Work that needs no study. `public` is the promised interface, for notebooks and commands alike."""
