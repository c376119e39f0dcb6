"""A file for each group of commands. Each parses, calls an operation, and shows its result."""
