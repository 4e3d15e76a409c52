"""The asset graph without Dagster: what each step reads, what it writes, and when it is stale."""
