"""Defaults that an engine may lower. They are apart from the schema, which is slow to load."""

MEMORY = 4 * 1024**3
CPUS = 4
