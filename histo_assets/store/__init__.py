"""Files that appear whole, with their versions and digests."""
