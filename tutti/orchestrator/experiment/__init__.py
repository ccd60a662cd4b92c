"""The experiments file: its YAML, its schema, and what is said of its mistakes."""
