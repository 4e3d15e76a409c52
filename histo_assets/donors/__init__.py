"""Who is in the study: its metadata, phenotypes and exclusions."""
