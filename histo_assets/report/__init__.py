"""The HTML report. It shows what steps declare, and knows no feature."""
