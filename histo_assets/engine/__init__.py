"""Steps, their fingerprints and files, and what is due. It knows no feature."""
