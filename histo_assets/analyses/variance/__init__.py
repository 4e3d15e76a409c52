"""What explains the variation between slides."""
