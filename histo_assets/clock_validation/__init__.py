"""Studies of the clocks themselves."""
