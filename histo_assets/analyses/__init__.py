"""What age gaps mean. A folder for each question."""
